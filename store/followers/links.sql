-- name: read_predecessors
SELECT j.* FROM unnest(:job_ids::text::uuid[]) AS wanted (job_id), LATERAL (
    SELECT id::text, name, schedule, status::text,
        coalesce(first_ending, CASE WHEN finished_at IS NOT NULL THEN status END)::text AS ending
    FROM jobs WHERE id = wanted.job_id AND coalesce(tenant = :tenant) LIMIT 1) j;

-- name: lock_in_order
SELECT count(*) FROM unnest(:job_ids::text::uuid[]) AS wanted (job_id), LATERAL (
    SELECT FROM jobs WHERE id = wanted.job_id AND coalesce(tenant = :tenant) FOR NO KEY UPDATE) j;

-- name: add_followers
-- A job that has ended already is told of anew, so that one path leads to all followers' fires.
WITH follower AS MATERIALIZED (
    SELECT f.*, j.* FROM unnest(:job_ids::uuid[], :times::timestamptz[]) AS f (job_id, not_before),
    LATERAL (SELECT tenant, after::json FROM jobs WHERE id = f.job_id LIMIT 1) j
), added AS (
    INSERT INTO followers (tenant, job_id, not_before, awaited, condition)
    SELECT tenant, job_id, not_before, json_array_length(after -> 'jobs'), after ->> 'when'
    FROM follower
), linked AS (
    INSERT INTO follows (follower_id, job_id)
    SELECT job_id, json_array_elements_text(after -> 'jobs')::uuid FROM follower
), predecessor AS MATERIALIZED (
    SELECT j.* FROM unnest(:predecessors::text::uuid[]) AS p (job_id), LATERAL (
        SELECT ctid AS address, id, tenant, followed,
            coalesce(first_ending, CASE WHEN finished_at IS NOT NULL THEN status END) AS ending
        FROM jobs WHERE id = p.job_id LIMIT 1) j
), marked AS (
    UPDATE jobs SET followed = true FROM predecessor p
    WHERE jobs.ctid = p.address AND p.ending IS NULL AND NOT p.followed
), told AS (
    INSERT INTO endings (tenant, job_id, at, status)
    SELECT tenant, id, now(), ending FROM predecessor WHERE ending IS NOT NULL RETURNING tenant
)
SELECT DISTINCT tenant FROM told;

-- name: retime_followers
UPDATE followers SET not_before = coalesce(c.first, not_before)
FROM unnest(:job_ids::uuid[], :firsts::timestamptz[]) AS c (job_id, first), LATERAL (
    SELECT ctid FROM followers WHERE tenant = :tenant AND job_id = c.job_id LIMIT 1) f
WHERE followers.ctid = f.ctid
RETURNING c.job_id::text;

-- name: drop_followers
WITH dropped AS (
    DELETE FROM followers WHERE tenant = :tenant AND job_id = ANY (:job_ids::uuid[])
    RETURNING job_id
)
UPDATE follows SET waits = false WHERE ctid = ANY (ARRAY(
    SELECT f.ctid FROM dropped, LATERAL (
        SELECT ctid FROM follows WHERE follower_id = dropped.job_id AND waits OFFSET 0) f));

-- name: first_awaited
SELECT j.job_id::text, f.follower_id::text FROM unnest(:job_ids::uuid[]) AS j (job_id), LATERAL (
    SELECT follower_id FROM follows
    WHERE uuid_send(job_id) = uuid_send(j.job_id) AND waits LIMIT 1) f
LIMIT 1;

-- name: awaited_by
SELECT wanted.job_id::text, f.awaited, ARRAY(
    SELECT coalesce((SELECT name FROM jobs WHERE id = link.job_id), link.job_id::text)
    FROM follows link WHERE follower_id = wanted.job_id AND waits ORDER BY link.job_id LIMIT :most
) AS names
FROM unnest(:tenants::text[], :job_ids::uuid[]) AS wanted (tenant, job_id), LATERAL (
    SELECT awaited FROM followers WHERE tenant = wanted.tenant AND job_id = wanted.job_id LIMIT 1) f;
