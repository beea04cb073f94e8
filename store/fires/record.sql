-- name: record
-- History and jobs are written from what the DELETE and the UPDATE return, so only for fires that
-- were really ended. A job is done when all the fires that this statement sees are among them,
-- unless it is a follower that has yet to get its own.
WITH ending AS (
    SELECT e.*, f.* FROM unnest(
        :job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[], :status::text[],
        :result::text[], :result_truncated::boolean[], :error::text[], :error_code::text[],
        :occurrences::bigint[], :retry_in::float8[], :retry_state::text[], :lost::boolean[],
        :dead::boolean[], :excused::boolean[], :misfit::boolean[], :ends_as::text[]
    ) WITH ORDINALITY AS e (
        job_id, scheduled_for, fence, status, result, result_truncated, error, error_code,
        occurrences, retry_in, retry_state, lost, dead, excused, misfit, ends_as, position
    ), LATERAL (
        SELECT ctid AS address, lane, attempts, started_at, worker_id, notice FROM fires
        WHERE job_id = e.job_id AND scheduled_for = e.scheduled_for
          AND fence IS NOT DISTINCT FROM e.fence AND (fence IS NULL) = (started_at IS NULL)
        LIMIT 1) f
), removed AS (
    DELETE FROM fires f USING ending e
    WHERE f.ctid = e.address AND f.fence IS NOT DISTINCT FROM e.fence AND e.retry_in IS NULL
    RETURNING e.*
), retried AS (
    UPDATE fires f SET state = e.retry_state::fire_state,
        due_at = now() + e.retry_in * interval '1s', losses = losses + e.lost::integer,
        excused = f.excused + e.excused::integer, misfits = misfits + e.misfit::integer,
        lane = (SELECT lane FROM jobs WHERE id = e.job_id),
        fence = NULL, token = NULL, started_at = NULL, worker_id = NULL, notice = NULL,
        missed_at = NULL, start_by = NULL, ignores_pause = false, retried = true
    FROM ending e WHERE f.ctid = e.address AND f.fence = e.fence AND e.retry_in IS NOT NULL
    RETURNING e.*
), ended AS MATERIALIZED (
    SELECT e.*, coalesce(fence, nextval('fences')) AS id, split_part(lane, ' ', 2) AS task,
        attempts + (fence IS NULL)::integer AS attempt, statement_timestamp() AS finished_at
    FROM (SELECT * FROM removed UNION ALL SELECT * FROM retried) e
), history AS (
    INSERT INTO job_runs (job_id, tenant, id, task, scheduled_for, started_at, finished_at, attempt,
                          status, occurrences, worker_id, result, result_truncated, error,
                          error_code)
    SELECT job_id, split_part(lane, ' ', 1), id, task, scheduled_for, started_at, finished_at,
        attempt, status::run_status, occurrences, worker_id, result, result_truncated, error,
        error_code
    FROM ended
), latest AS (
    SELECT job_id, status, attempts, started_at, ends_as::job_status,
        ROW(id, task, scheduled_for, started_at, finished_at, attempt, status, occurrences,
            worker_id, result, result_truncated, error, error_code)::run AS run,
        lead(job_id) OVER job IS NULL AS is_latest,
        count(*) FILTER (WHERE retry_in IS NULL) OVER job AS removed,
        bool_or(status IN ('FAILED', 'TIMED_OUT'))
            FILTER (WHERE started_at IS NOT NULL AND status <> 'SKIPPED')
            OVER job AS attempt_failed,
        bool_and(status <> 'SUCCEEDED') FILTER (WHERE started_at IS NOT NULL) OVER job AS undone,
        bool_or(dead) OVER job AS dead, bool_or(notice >= 'dropped') OVER job AS superseded
    FROM ended WINDOW job AS (PARTITION BY job_id ORDER BY position)
), concluded AS (
    UPDATE jobs j SET last_run = e.run, last_status = e.status::run_status,
        last_failure = CASE WHEN e.status IN ('FAILED', 'TIMED_OUT') THEN e.run
                            ELSE j.last_failure END,
        last_attempt_failed = coalesce(e.attempt_failed, j.last_attempt_failed),
        attempts = now.attempts, failing = now.failing, left_undone = now.undone,
        status = CASE WHEN NOT now.done THEN j.status WHEN e.ends_as IS NOT NULL THEN e.ends_as
                      WHEN now.failing OR now.undone OR now.attempts = 0 THEN 'FAILED'
                      ELSE 'SUCCEEDED' END,
        finished_at = CASE WHEN now.done THEN statement_timestamp() ELSE j.finished_at END,
        holds_name = j.holds_name AND NOT now.done
    FROM latest e, LATERAL (
        SELECT ctid AS address, failing AS was_failing,
            e.dead OR failing AND e.status <> 'SUCCEEDED' AS failing,
            coalesce(e.undone, left_undone OR last_attempt_failed) AS undone,
            CASE WHEN e.started_at IS NULL THEN attempts ELSE e.attempts END AS attempts,
            finished_at IS NULL AND NOT EXISTS (
                SELECT FROM fires WHERE job_id = e.job_id OFFSET e.removed)
            AND (after IS NULL OR NOT EXISTS (
                SELECT FROM followers WHERE tenant = jobs.tenant AND job_id = e.job_id OFFSET 0))
            AS done
        FROM jobs WHERE id = e.job_id LIMIT 1) now
    WHERE e.is_latest AND j.ctid = now.address
    RETURNING e.job_id, j.overlap <> 'allow' OR e.superseded AS takes_turns,
        now.was_failing AND NOT now.failing AS recovered,
        j.tenant, j.status, now.done AND j.followed AS awaited
), told AS (
    INSERT INTO endings (tenant, job_id, at, status)
    SELECT tenant, job_id, statement_timestamp(), status FROM concluded WHERE awaited
    RETURNING tenant
)
SELECT e.*, j.*, ARRAY(SELECT DISTINCT tenant FROM told) AS with_endings FROM (
    SELECT coalesce(array_agg(position), '{}') AS positions,
        coalesce(array_agg(lane), '{}') AS lanes
    FROM ended
) e, (
    SELECT coalesce(array_agg(job_id::text) FILTER (WHERE takes_turns), '{}') AS taking_turns,
        coalesce(array_agg(job_id::text) FILTER (WHERE recovered), '{}') AS recovered
    FROM concluded
) j;

-- name: lock_plain_jobs
-- A locked row keeps its address until the commit. A job that is passed over gives a NULL.
SELECT ARRAY(
    SELECT (SELECT ctid FROM jobs WHERE id = job_id AND overlap = 'allow' AND NOT failing
              AND (after IS NULL OR NOT EXISTS (
                SELECT FROM followers f WHERE f.tenant = jobs.tenant AND f.job_id = jobs.id OFFSET 0))
            FOR NO KEY UPDATE SKIP LOCKED)
    FROM unnest(:job_ids::text::uuid[]) AS job_id)::text;

-- name: record_successes
-- Does part of what `record` does, so change the two together. A test holds them to one effect.
-- A job's other fires are looked for from the latest down, which finds a head before any dead row.
WITH ended AS (
    DELETE FROM fires f USING (
        SELECT e.*, ARRAY(
            SELECT ctid FROM fires WHERE job_id = e.job_id ORDER BY scheduled_for DESC LIMIT 2
        ) AS latest
        FROM unnest(
            :job_ids::text::uuid[], :fences::text::bigint[], :results::text[], :addresses::text::tid[]
        ) AS e (job_id, fence, result, address)
        WHERE address IS NOT NULL OFFSET 0) e
    WHERE f.ctid = coalesce(e.latest[2], e.latest[1]) AND coalesce(f.fence = e.fence)
      AND f.started_at IS NOT NULL
      AND (cardinality(e.latest) = 1 OR coalesce(f.notice < 'dropped', true))
    RETURNING f.job_id, f.fence, scheduled_for, started_at, attempts, lane, worker_id, e.result,
        split_part(lane, ' ', 2) AS task, e.address, cardinality(e.latest) = 1 AS was_last
), history AS (
    INSERT INTO job_runs (job_id, id, scheduled_for, started_at, finished_at, occurrences, attempt,
                          status, result_truncated, tenant, task, worker_id, result)
    SELECT job_id, fence, scheduled_for, started_at, statement_timestamp(), 1, attempts,
        'SUCCEEDED', false, split_part(lane, ' ', 1), task, worker_id, result
    FROM ended
), concluded AS (
    UPDATE jobs j SET last_status = 'SUCCEEDED', last_attempt_failed = false, left_undone = false,
        attempts = e.attempts,
        last_run = ROW(e.fence, e.task, e.scheduled_for, e.started_at, statement_timestamp(),
            e.attempts, 'SUCCEEDED', 1, e.worker_id, e.result, false, NULL, NULL)::run,
        status = CASE WHEN e.was_last AND j.finished_at IS NULL THEN 'SUCCEEDED' ELSE j.status END,
        holds_name = j.holds_name AND NOT (e.was_last AND j.finished_at IS NULL),
        finished_at = coalesce(j.finished_at, CASE WHEN e.was_last THEN statement_timestamp() END)
    FROM ended e WHERE j.ctid = e.address
    RETURNING j.id, j.tenant, j.followed AND j.finished_at = statement_timestamp() AS awaited
), told AS (
    INSERT INTO endings (tenant, job_id, at, status)
    SELECT tenant, id, statement_timestamp(), 'SUCCEEDED' FROM concluded WHERE awaited RETURNING id
)
SELECT lane, array_agg(fence) AS fences, EXISTS (SELECT FROM told) AS any_endings
FROM ended GROUP BY lane;
