-- name: recall
-- A voided claim is held until the job's fires are gated again. A deadline applies to the first
-- attempt at a fire that was scheduled or triggered.
UPDATE fires f SET
    (lane, start_by, ignores_pause, may_take_turns) = (
        SELECT CASE WHEN f.started_at IS NULL THEN j.lane ELSE f.lane END,
            CASE WHEN f.attempts = (f.started_at IS NOT NULL)::integer
                  AND f.origin IN ('schedule', 'trigger')
                  AND f.state NOT IN ('head', 'paused_head')
                 THEN f.scheduled_for + j.deadline END,
            f.ignores_pause AND j.status = 'PAUSED', j.overlap <> 'allow'
        FROM jobs j WHERE j.id = f.job_id),
    missed_at = CASE WHEN job_id <> ALL (:retimed::uuid[]) THEN missed_at END,
    state = CASE WHEN state = 'leased' AND started_at IS NULL THEN 'held' ELSE state END,
    fence = CASE WHEN started_at IS NOT NULL THEN fence END,
    notice = CASE WHEN started_at IS NOT NULL THEN greatest(notice, 'changed') END
WHERE job_id = ANY (:job_ids::uuid[]);

-- name: give_notice
UPDATE fires SET notice = greatest(notice, :notice::text::fire_notice)
WHERE job_id = ANY (:job_ids::uuid[]) AND started_at IS NOT NULL
  AND (origin = 'schedule' OR NOT :scheduled_only);

-- name: due_from_now
-- Time spent paused is not lateness.
UPDATE fires SET due_at = :now
WHERE job_id = ANY (:job_ids::uuid[]) AND state::text = 'held' AND coalesce(due_at < :now);
