-- name: remove_notes
-- A run's last note can precede its row of history by a moment, and so fall on the day before.
DELETE FROM run_notes WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM run_notes n
    WHERE noted_at < now() - :kept::interval - interval '1 minute'
      AND NOT EXISTS (SELECT FROM fires WHERE state = 'leased' AND fence = n.run_id OFFSET 0)
    ORDER BY noted_at LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;
