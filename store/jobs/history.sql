-- name: succeeded_between
SELECT scheduled_for FROM job_runs
WHERE job_id = :job_id AND finished_at >= :first AND scheduled_for BETWEEN :first AND :last
  AND status::text = 'SUCCEEDED';
