-- name: waiting_reason
-- Of a scheduled job, as `gateway/service/views.py` works it out. `served` are the tasks that have a
-- live executor, and `leases` is what `leases_by_rule` gives.
SELECT CASE
    WHEN EXISTS (SELECT FROM followers WHERE tenant = :tenant AND job_id = :job_id OFFSET 0)
        THEN 'jobs'
    WHEN free <= now() AND EXISTS (SELECT FROM holds_on(:job_lane)) THEN 'hold'
    WHEN free <= now() AND :task::text <> ALL (:served) THEN 'worker'
    WHEN free <= now() AND :limit_name::text IS NOT NULL AND EXISTS (
        SELECT FROM limit_on(:job_lane), LATERAL (
            SELECT used -> :limit_name::text AS whole,
                used -> (:limit_name::text || ' ' || split_part(:job_lane, ' ', 7)) AS own
            FROM (SELECT (:leases)::jsonb AS used OFFSET 0) once) counts
        WHERE least(
            concurrency - coalesce((whole -> 0)::integer, 0),
            starts - coalesce((whole -> 1)::integer, 0),
            key_concurrency - coalesce((own -> 0)::integer, 0),
            key_starts - coalesce((own -> 1)::integer, 0)) <= 0)
        THEN 'limit'
    WHEN free <= now() - interval '0.5s' THEN 'capacity'
    WHEN held THEN 'previousRun'
    WHEN retrying THEN 'retry' END
FROM (
    SELECT min(due_at) FILTER (WHERE state IN ('head', 'pending', 'leased')) AS free,
        bool_or(state = 'held' AND due_at <= now()) AS held, bool_or(attempts > 0) AS retrying
    FROM fires WHERE job_id = :job_id AND started_at IS NULL) unstarted;

-- name: leases_by_rule
-- For each limit, and each `limit key`: how many fires are leased, and how many have yet to start.
SELECT jsonb_object_agg(rule, ARRAY[leased, claimed]) FROM (
    SELECT rule, count(*) AS leased, count(*) - count(started_at) AS claimed
    FROM leases f, unnest(ARRAY[
        split_part(f.lane, ' ', 4), split_part(f.lane, ' ', 4) || ' ' || split_part(f.lane, ' ', 7)
    ]) AS rule
    WHERE f.lane > :low AND f.lane < :high AND split_part(f.lane, ' ', 4) <> ''
    GROUP BY rule) counted;

-- name: runs_on
-- Whether an attempt of the job runs on after its timeout or abort.
SELECT EXISTS (
    SELECT FROM fires
    WHERE job_id = :id AND is_overdue(started_at, :timeout, notice, :updated_at, lease)
      AND started_at < now() - interval '1s'
    OFFSET 0);
