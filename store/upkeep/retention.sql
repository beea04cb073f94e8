-- No statement here waits for a row. `step` is the most rows that one may remove.

-- name: lock_old_jobs
-- An id takes 39 bytes of `after`, and measuring that does not read it.
SELECT finished_at, id, coalesce(octet_length(after), 0) / 39 AS links FROM jobs
WHERE (finished_at, id) > (:finished_at, :id) AND finished_at < now() - :kept::interval
ORDER BY finished_at, id LIMIT :step FOR UPDATE SKIP LOCKED;

-- name: remove_jobs
-- The only statement that removes a job, for retention and for an erase.
WITH removed AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(
        SELECT j.ctid FROM unnest(:job_ids::uuid[]) AS old (id), LATERAL (
            SELECT ctid FROM jobs WHERE id = old.id LIMIT 1) j
        WHERE NOT EXISTS (SELECT FROM fires WHERE job_id = old.id OFFSET 0)
          AND NOT EXISTS (SELECT FROM dead_letters WHERE job_id = old.id OFFSET 0)))
    RETURNING id, tenant, labels, is_alert
), names AS (
    DELETE FROM former_names WHERE ctid = ANY (ARRAY(
        SELECT n.ctid FROM removed, LATERAL (
            SELECT ctid FROM former_names WHERE job_id = removed.id OFFSET 0) n))
), mentions AS (
    DELETE FROM alert_mentions WHERE ctid = ANY (ARRAY(
        SELECT m.ctid FROM removed, LATERAL (
            SELECT ctid FROM alert_mentions WHERE is_alert AND message_id = removed.id
            FOR UPDATE SKIP LOCKED) m))
), events AS (
    DELETE FROM job_events WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM removed, LATERAL (
            SELECT ctid FROM job_events WHERE job_id = removed.id OFFSET 0) e))
), links AS (
    DELETE FROM follows WHERE ctid = ANY (ARRAY(
        SELECT f.ctid FROM removed, LATERAL (
            SELECT ctid FROM follows WHERE follower_id = removed.id OFFSET 0) f))
)
DELETE FROM job_labels WHERE ctid = ANY (ARRAY(
    SELECT l.ctid FROM removed, unnest(labels) AS gone, LATERAL (
        SELECT ctid FROM job_labels
        WHERE tenant = removed.tenant AND label = gone AND job_id = removed.id LIMIT 1) l));

-- name: remove_notes
-- A run's last note can precede its row of history by a moment, and so fall on the day before.
DELETE FROM run_notes WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM run_notes n
    WHERE noted_at < now() - :kept::interval - interval '1 minute'
      AND NOT EXISTS (SELECT FROM fires WHERE state = 'leased' AND fence = n.run_id OFFSET 0)
    ORDER BY noted_at LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: remove_idempotency_keys
DELETE FROM idempotency_keys WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM idempotency_keys WHERE expires_at < now() - :kept::interval
    ORDER BY expires_at LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: remove_limit_keys
DELETE FROM limit_keys WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM limit_keys WHERE expires_at < now() - :kept::interval
    ORDER BY expires_at LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: remove_dead_letters
-- Tenant by tenant, since the index has the tenant before the time.
DELETE FROM dead_letters WHERE ctid = ANY (ARRAY(
    SELECT old.ctid FROM tenants, LATERAL (
        SELECT ctid FROM dead_letters
        WHERE tenant = tenants.name AND failed_at < now() - :kept::interval
        ORDER BY failed_at LIMIT :step FOR UPDATE SKIP LOCKED) old
    LIMIT :step))
RETURNING true;

-- name: remove_stats
DELETE FROM stats WHERE ctid = ANY (ARRAY(
    SELECT old.ctid FROM tenants, LATERAL (
        SELECT ctid FROM stats WHERE tenant = tenants.name AND at < now() - :kept::interval
        ORDER BY at LIMIT :step FOR UPDATE SKIP LOCKED) old
    LIMIT :step))
RETURNING true;

-- name: remove_lateness_periods
DELETE FROM lateness_periods WHERE ctid = ANY (ARRAY(
    SELECT old.ctid FROM tenants, LATERAL (
        SELECT ctid FROM lateness_periods
        WHERE tenant = tenants.name AND at < now() - :kept::interval
        ORDER BY at LIMIT :step FOR UPDATE SKIP LOCKED) old
    LIMIT :step))
RETURNING true;

-- name: remove_nodes
DELETE FROM nodes WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM nodes WHERE lease_until < now() - :kept::interval
    LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: remove_executors
DELETE FROM executors WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM executors WHERE lease_until < now() - :kept::interval
    LIMIT :step FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: trim_job_events
-- Visits the next 100 jobs that have events, and gives the job to go on after.
WITH RECURSIVE walk AS (
    (SELECT job_id FROM job_events WHERE job_id > :after ORDER BY job_id LIMIT 1)
    UNION ALL
    SELECT following.job_id FROM walk, LATERAL (
        SELECT job_id FROM job_events WHERE job_id > walk.job_id ORDER BY job_id LIMIT 1) following
), visited AS MATERIALIZED (
    SELECT job_id FROM walk LIMIT 100
), removed AS (
    DELETE FROM job_events WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM visited, LATERAL (
            SELECT id FROM job_events WHERE job_id = visited.job_id
            ORDER BY id DESC OFFSET :latest LIMIT 1
        ) surplus, LATERAL (
            SELECT ctid, at FROM job_events WHERE job_id = visited.job_id AND id <= surplus.id
            ORDER BY id LIMIT :step
        ) old WHERE old.at < now() - :kept::interval LIMIT :step))
    RETURNING true
)
SELECT CASE WHEN (SELECT count(*) FROM removed) = :step THEN :after
            ELSE (SELECT job_id FROM visited ORDER BY job_id DESC LIMIT 1) END;

-- name: fold_alert_events
WITH crowded AS (
    SELECT tenant, name FROM alerts WHERE EXISTS (
        SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name
        OFFSET :step)
    LIMIT 1 FOR UPDATE SKIP LOCKED
), removed AS (
    DELETE FROM alert_events WHERE ctid = ANY (ARRAY(
        SELECT oldest.ctid FROM crowded, LATERAL (
            SELECT ctid FROM alert_events WHERE tenant = crowded.tenant AND alert = crowded.name
            ORDER BY id LIMIT :step) oldest))
    RETURNING *
)
INSERT INTO alert_events (tenant, alert, id, kind, count, samples) OVERRIDING SYSTEM VALUE
SELECT tenant, alert, min(id), kind, sum(count), (array_agg(samples ORDER BY id))[1]
FROM removed GROUP BY tenant, alert, kind RETURNING true;
