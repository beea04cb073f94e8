-- name: labelled
-- Goes by `label`. A job that lacks another of the `labels` has no status here. Each job that
-- one follows is a row to change, which weighs more than its id's bytes.
SELECT l.job_id::text AS id, j.status, coalesce(j.size, 0) AS size, j.has_fires
FROM (
    SELECT job_id FROM job_labels WHERE tenant = :tenant AND label = :label AND job_id < :before
    ORDER BY job_id DESC LIMIT :most
) l LEFT JOIN LATERAL (
    SELECT status::text, octet_length(payload) + 20 * coalesce(octet_length(after), 0) AS size,
        finished_at IS NULL OR EXISTS (SELECT FROM fires WHERE job_id = jobs.id OFFSET 0) AS has_fires
    FROM jobs WHERE id = l.job_id AND labels @> :labels LIMIT 1) j ON true
ORDER BY l.job_id DESC;

-- name: ever_named
SELECT id::text FROM (
    (SELECT id FROM jobs WHERE tenant = :tenant AND name BETWEEN :name AND :name
       AND (name, id) < (:name, :before) ORDER BY name DESC, id DESC LIMIT :most)
    UNION
    (SELECT job_id FROM former_names WHERE tenant = :tenant AND name = :name AND job_id < :before
     ORDER BY name DESC, job_id DESC LIMIT :most)
) named ORDER BY named.id DESC LIMIT :most;

-- name: running_among
SELECT count(*) FROM unnest(:job_ids::uuid[]) AS wanted (id)
WHERE EXISTS (SELECT FROM fires WHERE job_id = wanted.id AND started_at IS NOT NULL OFFSET 0);
