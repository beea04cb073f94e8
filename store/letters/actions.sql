-- `action` is the list of the columns that are shown of one.

-- name: add_action
INSERT INTO letter_actions (id, tenant, key_id, kind, confirmed, rest)
VALUES (:id, :tenant, :key_id, :kind, :confirmed, :rest) ON CONFLICT DO NOTHING;

-- name: read_action
SELECT :action FROM letter_actions WHERE id = :id AND coalesce(tenant = :tenant);

-- name: latest_actions
SELECT :action FROM letter_actions WHERE tenant = :tenant ORDER BY created_at DESC LIMIT :most;

-- name: unended
-- With the rights that the key has now.
SELECT a.id::text, a.tenant, a.key_id, t.tasks, t.max_active_jobs,
    (SELECT revoked_at IS NULL FROM api_keys WHERE id = a.key_id) AS is_allowed
FROM (SELECT * FROM letter_actions WHERE ended_at IS NULL ORDER BY created_at LIMIT :most) a,
LATERAL (SELECT * FROM tenants WHERE name = a.tenant LIMIT 1) t;

-- name: lock_unended
SELECT kind, confirmed - taken - cancelled - occupied AS room, taken, rest FROM letter_actions
WHERE id = :id AND coalesce(ended_at IS NULL) FOR UPDATE SKIP LOCKED;

-- name: note_step
UPDATE letter_actions SET taken = taken + :taken, cancelled = cancelled + :cancelled,
    occupied = occupied + :occupied, rest = :rest,
    ended_at = CASE WHEN :rest::text IS NULL THEN statement_timestamp() END
WHERE id = :id;

-- name: stop_action
UPDATE letter_actions SET stopped = :why, rest = NULL, ended_at = statement_timestamp()
WHERE id = :id AND coalesce(tenant = :tenant AND ended_at IS NULL);

-- name: add_part
WITH its_fires AS (
    INSERT INTO replayed_fires (action_id, part, fire_id, job_id, scheduled_for, due_at)
    SELECT :action_id, :part, * FROM unnest(
        :fire_ids::uuid[], :job_ids::uuid[], :times::timestamptz[], :due_times::timestamptz[])
)
INSERT INTO replay_parts (action_id, part, states, counts)
VALUES (:action_id, :part, '{}', '{}') RETURNING looked_at;

-- name: stalest_parts
SELECT part, statement_timestamp() AS now FROM replay_parts
WHERE action_id = :action_id AND NOT is_over AND looked_at <= statement_timestamp() - :age::interval
ORDER BY looked_at LIMIT :most;

-- name: note_look
-- Of two looks at once, the later one stays.
UPDATE replay_parts SET states = :states, counts = :counts, is_over = :is_over, looked_at = :at
WHERE action_id = :action_id AND part = :part AND NOT is_over AND looked_at <= :at;

-- name: tally
SELECT state, sum(count) AS fires, min(looked_at) FILTER (WHERE NOT is_over) AS oldest_look,
    max(looked_at) AS last_look
FROM replay_parts, unnest(states, counts) AS counted (state, count)
WHERE action_id = :action_id GROUP BY state;

-- name: remove_old_action
-- One part at a time, and the action with its last.
WITH old AS MATERIALIZED (
    SELECT a.id FROM tenants, LATERAL (
        SELECT id FROM letter_actions
        WHERE tenant = tenants.name AND created_at < now() - :kept::interval
        ORDER BY created_at LIMIT 1 FOR UPDATE SKIP LOCKED) a
    LIMIT 1
), first_part AS (
    DELETE FROM replay_parts WHERE ctid = (
        SELECT ctid FROM replay_parts WHERE action_id = (TABLE old) ORDER BY part LIMIT 1)
    RETURNING part
), its_fires AS (
    DELETE FROM replayed_fires WHERE action_id = (TABLE old) AND part = (TABLE first_part)
), emptied AS (
    DELETE FROM letter_actions WHERE id = (TABLE old) AND NOT EXISTS (TABLE first_part)
)
SELECT true FROM old;
