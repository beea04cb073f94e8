-- `step` is the most rows that a statement may remove from one table.

-- name: lock_to_erase
-- The strongest lock, so that a look for late fires either passes a job over or has committed.
SELECT j.* FROM unnest(:job_ids::uuid[]) AS wanted (job_id), LATERAL (
    SELECT id::text, task, version, finished_at IS NOT NULL AS finished FROM jobs
    WHERE id = wanted.job_id AND coalesce(tenant = :tenant) AND coalesce(labels, '{}') @> :labels
    FOR UPDATE) j;

-- name: shed_fires
-- Leaves each job its head and one waiting fire, so that it does not count as done.
DELETE FROM fires WHERE ctid = ANY (ARRAY(
    SELECT f.ctid FROM unnest(:job_ids::uuid[]) AS job (id), LATERAL (
        SELECT ctid FROM fires WHERE job_id = job.id AND coalesce(state IN ('pending', 'held'))
        ORDER BY scheduled_for DESC OFFSET 1 FOR UPDATE) f
    LIMIT :step))
RETURNING true;

-- name: erase_fires
DELETE FROM fires WHERE job_id = ANY (:job_ids::uuid[]) RETURNING lane, fence;

-- name: erase_history
-- Gives the most rows that it has removed from one table. A run's time says which partition its
-- address is in.
WITH runs AS (
    DELETE FROM job_runs r USING (
        SELECT ctid AS address, finished_at FROM job_runs WHERE job_id = ANY (:job_ids::uuid[])
        LIMIT :step) gone
    WHERE r.ctid = gone.address AND r.finished_at = gone.finished_at
    RETURNING true
), notes AS (
    DELETE FROM run_notes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM run_notes WHERE job_id = ANY (:job_ids) LIMIT :step FOR UPDATE))
    RETURNING true
), letters AS (
    DELETE FROM dead_letters WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM dead_letters WHERE job_id = ANY (:job_ids) LIMIT :step FOR UPDATE))
    RETURNING true
), replays AS (
    DELETE FROM replayed_fires WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM replayed_fires WHERE job_id = ANY (:job_ids) LIMIT :step FOR UPDATE))
    RETURNING true
), events AS (
    DELETE FROM job_events WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM job_events WHERE job_id = ANY (:job_ids) LIMIT :step FOR UPDATE))
    RETURNING true
), links AS (
    DELETE FROM follows WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM follows WHERE follower_id = ANY (:job_ids) LIMIT :step))
    RETURNING true
)
SELECT greatest(
    (SELECT count(*) FROM runs),
    (SELECT count(*) FROM notes),
    (SELECT count(*) FROM letters),
    (SELECT count(*) FROM replays),
    (SELECT count(*) FROM links),
    (SELECT count(*) FROM events));

-- name: is_in_alerts
-- One snapshot for both, since the alerter turns events into messages.
SELECT cardinality(alert_events_naming(:job_ids::uuid[], 1)) > 0
    OR EXISTS (SELECT FROM alert_mentions WHERE job_id = ANY (:job_ids) OFFSET 0);

-- name: lock_alerts
-- Whoever takes or folds an alert's events holds its row.
SELECT FROM alerts WHERE tenant = :tenant ORDER BY name FOR NO KEY UPDATE;

-- name: erase_samples
UPDATE alert_events SET samples = (
    SELECT coalesce(json_agg(sample), '[]')
    FROM json_array_elements(CASE json_typeof(samples) WHEN 'array' THEN samples END) AS sample
    WHERE NOT job_ids_in(sample::text) && :job_ids::uuid[])
WHERE ctid = ANY (ARRAY(SELECT unnest(alert_events_naming(:job_ids, :step))))
RETURNING true;

-- name: take_mentions
DELETE FROM alert_mentions WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM alert_mentions WHERE job_id = ANY (:job_ids::uuid[]) LIMIT :step FOR UPDATE))
RETURNING message_id::text;

-- name: rewrite_messages
-- A receiver's reply may repeat the message, so results and errors go too.
WITH blank AS (
    SELECT '{"result": null, "result_truncated": false, "error": null}'::json AS reply
), runs AS (
    UPDATE job_runs SET result = NULL, result_truncated = false, error = NULL
    WHERE job_id = ANY (:job_ids::uuid[])
), letters AS (
    UPDATE dead_letters SET error = NULL WHERE job_id = ANY (:job_ids)
)
UPDATE jobs SET payload = (:payloads::bytea[])[array_position(:job_ids, id)], version = version + 1,
    last_run = CASE WHEN NOT last_run IS NULL THEN json_populate_record(last_run, reply) END,
    last_failure = CASE WHEN NOT last_failure IS NULL
                        THEN json_populate_record(last_failure, reply) END
FROM blank WHERE id = ANY (:job_ids);

-- name: running_attempts
SELECT token, job_id::text, scheduled_for, fence FROM fires
WHERE job_id = ANY (:job_ids::uuid[]) AND started_at IS NOT NULL;
