-- The latest attempt failed or timed out. A skip is no attempt, nor is a cancel before a start.
ALTER TABLE jobs ADD COLUMN last_attempt_failed boolean NOT NULL DEFAULT false;

-- History tells what came before a skip. Where it has expired, a failure for good still counts, and
-- so does a fire that was given up while it awaited a retry.
UPDATE jobs SET last_attempt_failed = true WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobs j WHERE CASE
        WHEN last_status IN ('FAILED', 'TIMED_OUT') THEN true
        WHEN (last_failure).id IS NULL OR (last_run).started_at IS NOT NULL THEN false
        ELSE coalesce((
            SELECT status IN ('FAILED', 'TIMED_OUT') FROM job_runs
            WHERE job_id = j.id AND finished_at >= (j.last_failure).finished_at
              AND started_at IS NOT NULL
            ORDER BY finished_at DESC, id DESC LIMIT 1), failing OR (last_run).attempt > 1)
    END));

-- A job that runs on time and succeeds enters none of these.
-- As `jobs_by_group`. `|| ''` leaves a statement only one of the two.
CREATE INDEX jobs_failing ON jobs ((tenant || ''), status, task, last_status, created_at, id)
    WHERE last_attempt_failed;
CREATE INDEX fires_retried ON fires (lane) WHERE retried;
-- Heads that the settler has put off. Their jobs are next due at the earlier time.
CREATE INDEX fires_put_off ON fires (scheduled_for, lane, bucket)
    WHERE coalesce(state = 'head' AND due_at <> scheduled_for);
