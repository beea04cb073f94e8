-- name: labelled
SELECT job_id::text FROM job_labels WHERE tenant = :tenant AND label = :label;

-- name: causes_of
SELECT cause::text FROM causes
WHERE tenant = :tenant AND coalesce(task = :task, true)
  AND (:error_code::text IS NULL OR code_digest = (SELECT digest_of(:error_code)))
LIMIT :most;
