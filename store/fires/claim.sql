-- name: claim
-- What it gives of each job is current: an edit rewrites all the fires of its job, and a row that
-- was rewritten after the statement began is out of its sight at the new address. A later edit
-- voids the claim. Large payloads are fetched apart, a few at a time.
WITH leased AS (
    UPDATE fires SET state = 'leased', fence = nextval('fences'),
        lease = :lease::float8, lease_until = now() + :lease * interval '1s'
    FROM unnest(:lanes::text::text[], :since::text::timestamptz[], :most::text::integer[])
        WITH ORDINALITY AS wanted (lane, since, most, place),
    LATERAL (
        SELECT ctid FROM fires
        WHERE state = 'pending' AND lane = wanted.lane AND due_at BETWEEN wanted.since AND now()
          AND coalesce(least(missed_at, start_by) > now(), true)
          AND NOT EXISTS (SELECT FROM holds_on(wanted.lane))
        ORDER BY due_at LIMIT wanted.most FOR UPDATE SKIP LOCKED) f
    WHERE fires.ctid = f.ctid
    RETURNING job_id, scheduled_for, fence, fires.lane, due_at, attempts, losses, excused, place
)
SELECT job_id::text, scheduled_for, fence, lane, due_at, attempts, losses, j.*
FROM leased, LATERAL (
    SELECT CASE WHEN octet_length(payload) <= 8192 THEN payload END AS payload,
        date_part('epoch', timeout) AS timeout, target, method, headers, traceparent,
        payload_is_body, signing_secret,
        leased.attempts - leased.excused - leased.losses >= max_retries AS last_attempt
    FROM jobs WHERE id = leased.job_id LIMIT 1) j
ORDER BY place, due_at, scheduled_for;

-- name: large_payloads
SELECT id::text, payload FROM jobs WHERE id = ANY (:job_ids::uuid[]);

-- name: unclaim
-- With a `token`, also takes back the starts that were granted under it.
UPDATE fires SET state = 'pending', fence = NULL, token = NULL, started_at = NULL, worker_id = NULL,
    attempts = attempts - (started_at IS NOT NULL)::integer,
    due_at = CASE WHEN :delay::float8 > 0 THEN now() + :delay * interval '1s' ELSE due_at END
FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[])
    AS c (job_id, scheduled_for, fence),
LATERAL (
    SELECT ctid FROM fires
    WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
      AND (started_at IS NULL OR token = :token)
    FOR UPDATE SKIP LOCKED) f
WHERE fires.ctid = f.ctid
RETURNING c.fence, lane, due_at;

-- name: still_leased
SELECT c.fence, f.*
FROM unnest(:job_ids::text::uuid[], :fences::text::bigint[]) AS c (job_id, fence),
LATERAL (
    SELECT lane, token, notice::text, started_at IS NOT NULL AS started,
        coalesce(start_by <= now(), false) OR EXISTS (SELECT FROM holds_on(lane)) AS barred
    FROM fires WHERE state = 'leased' AND fence = c.fence AND coalesce(job_id = c.job_id)
    LIMIT 1) f;
