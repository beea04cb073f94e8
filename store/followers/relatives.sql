-- `relative` is the list of the columns of a `Relative`, from a `link` and its other job `j`.

-- name: predecessors
WITH link AS MATERIALIZED (
    SELECT f.* FROM unnest('{true,false}'::boolean[]) AS wanted, LATERAL (
        SELECT job_id, waits FROM follows WHERE follower_id = :job_id AND waits = wanted
        ORDER BY job_id LIMIT :skipped::bigint + :most::integer) f
    ORDER BY waits DESC, job_id OFFSET :skipped LIMIT :most
)
SELECT :relative FROM link LEFT JOIN LATERAL (SELECT * FROM jobs WHERE id = link.job_id LIMIT 1) j
    ON true
ORDER BY link.waits DESC, link.job_id;

-- name: followers
-- The index has a job's links in the order of their addresses, and any other would read them all.
WITH link AS MATERIALIZED (
    SELECT f.* FROM unnest('{true,false}'::boolean[]) AS wanted, LATERAL (
        SELECT follower_id AS job_id, waits, ctid AS address FROM follows
        WHERE uuid_send(job_id) = uuid_send(:job_id) AND waits = wanted
        LIMIT :skipped::bigint + :most::integer) f
    ORDER BY waits DESC, address OFFSET :skipped LIMIT :most
)
SELECT :relative FROM link LEFT JOIN LATERAL (SELECT * FROM jobs WHERE id = link.job_id LIMIT 1) j
    ON true
ORDER BY link.waits DESC, link.address;

-- name: count_followers
SELECT count(*) FROM (
    SELECT FROM follows WHERE uuid_send(job_id) = uuid_send(:job_id) LIMIT :most) some_links;

-- name: countdown_of
SELECT awaited, worst::text, culprit::text FROM followers WHERE tenant = :tenant AND job_id = :job_id;
