-- No statement here waits for a row. A follower that is locked is passed over, and its links stay.

-- name: tenants_with_endings
WITH RECURSIVE found AS (
    (SELECT tenant FROM endings ORDER BY tenant LIMIT 1)
    UNION ALL
    SELECT following.tenant FROM found, LATERAL (
        SELECT tenant FROM endings WHERE tenant > found.tenant ORDER BY tenant LIMIT 1) following
)
SELECT tenant FROM found;

-- name: lock_behind_endings
-- It looks at more endings than it takes links, to get past those of a follower that is locked.
SELECT link.*, now() FROM unnest(:tenants::text[]) AS wanted (tenant), LATERAL (
    SELECT e.job_id::text, f.follower_id::text, e.status::text, e.at FROM (
        SELECT job_id, status, at FROM endings WHERE tenant = wanted.tenant
        ORDER BY id LIMIT 2 * :share::integer
    ) e, LATERAL (
        SELECT follower_id FROM follows
        WHERE uuid_send(job_id) = uuid_send(e.job_id) AND waits OFFSET 0
    ) f, LATERAL (SELECT FROM jobs WHERE id = f.follower_id FOR NO KEY UPDATE SKIP LOCKED) j
    LIMIT :share) link;

-- name: lock_descendants
-- The nearest first. The recursion goes only as far as the limit asks for rows.
WITH RECURSIVE below AS (
    SELECT f.* FROM unnest(:job_ids::uuid[]) AS top (id), LATERAL (
        SELECT job_id, follower_id FROM follows
        WHERE uuid_send(job_id) = uuid_send(top.id) AND waits OFFSET 0) f
    UNION
    SELECT f.* FROM below, LATERAL (
        SELECT job_id, follower_id FROM follows
        WHERE uuid_send(job_id) = uuid_send(below.follower_id) AND waits OFFSET 0) f
)
SELECT job_id::text, follower_id::text FROM (SELECT * FROM below LIMIT :most) link,
LATERAL (SELECT FROM jobs WHERE id = link.follower_id FOR NO KEY UPDATE SKIP LOCKED) j;

-- name: read_links
-- A new statement, to see what was committed just before the followers' locks were had.
SELECT links.follower_id::text AS job_id, f.*, j.lane, j.paused, j.deadline, j.overlap, j.followed,
    EXISTS (SELECT FROM fires WHERE job_id = links.follower_id OFFSET 0) AS has_fires,
    links.predecessors
FROM (
    SELECT follower_id, array_agg(job_id::text) AS predecessors
    FROM unnest(:job_id::text::uuid[], :follower_id::text::uuid[]) AS link (job_id, follower_id),
    LATERAL (
        SELECT FROM follows WHERE follower_id = link.follower_id AND waits AND job_id = link.job_id
        LIMIT 1) waiting
    GROUP BY follower_id
) links, LATERAL (
    SELECT tenant, lane, status = 'PAUSED' AS paused, deadline, overlap, followed
    FROM jobs WHERE id = links.follower_id LIMIT 1
) j, LATERAL (
    SELECT condition, awaited, worst::text, culprit::text, not_before
    FROM followers WHERE tenant = j.tenant AND job_id = links.follower_id LIMIT 1) f;

-- name: store_counts
WITH counted AS (
    UPDATE follows SET waits = false WHERE ctid = ANY (ARRAY(
        SELECT f.ctid
        FROM unnest(:job_id::text::uuid[], :follower_id::text::uuid[]) AS link (job_id, follower_id),
        LATERAL (
            SELECT ctid FROM follows
            WHERE follower_id = link.follower_id AND waits AND job_id = link.job_id LIMIT 1) f))
), changed AS MATERIALIZED (
    SELECT c.*, f.ctid AS address FROM unnest(
        :followers::uuid[], :lanes::text[], :awaited::integer[], :worst::text[], :culprits::uuid[],
        :times::timestamptz[]
    ) AS c (job_id, lane, awaited, worst, culprit, not_before), LATERAL (
        SELECT ctid FROM followers WHERE tenant = split_part(c.lane, ' ', 1) AND job_id = c.job_id
        LIMIT 1) f
), freed AS (
    DELETE FROM followers USING changed c WHERE ctid = c.address AND c.awaited = 0
)
UPDATE followers SET awaited = c.awaited, worst = c.worst::job_status, culprit = c.culprit,
    not_before = c.not_before
FROM changed c WHERE ctid = c.address AND c.awaited > 0;

-- name: clear_endings
-- Removes those that nothing waits for any more, and gives the tenants that may have others.
WITH oldest AS MATERIALIZED (
    SELECT e.*, EXISTS (
        SELECT FROM follows WHERE uuid_send(job_id) = uuid_send(e.job_id) AND waits OFFSET 0
    ) AS awaited
    FROM unnest(:tenants::text[]) AS wanted (tenant), LATERAL (
        SELECT ctid AS address, tenant, job_id FROM endings WHERE tenant = wanted.tenant
        ORDER BY id LIMIT 2 * :share::integer FOR UPDATE SKIP LOCKED) e
), cleared AS (
    DELETE FROM endings WHERE ctid = ANY (ARRAY(SELECT address FROM oldest WHERE NOT awaited))
)
SELECT tenant, bool_and(awaited) AS stuck FROM oldest
GROUP BY tenant HAVING bool_or(awaited) OR count(*) = 2 * :share;
