-- `definition` and `policy` are lists of columns, which definitions.py derives from `Definition`.

-- name: insert_jobs
-- An array of one element stands for a value that all the jobs share. `policies` are JSON objects
-- of the `policy` columns, and NULL for a job whose policy is that of the first.
WITH added AS (
    INSERT INTO jobs (id, tenant, created_at, updated_at, anchor, status, created_by, traceparent,
                      is_alert, holds_name, name, task, lane, target, method, headers, payload,
                      schedule, labels, after, :policy)
    SELECT j.id, coalesce(j.tenant, (:tenants)[1]), made.at, made.at, made.at,
        coalesce(j.status, (:statuses)[1])::job_status, coalesce(j.created_by, (:creators)[1]),
        j.traceparent, coalesce(j.is_alert, (:are_alerts)[1]), j.name IS NOT NULL, j.name,
        coalesce(j.task, (:tasks)[1]), coalesce(j.lane, (:lanes)[1]), j.target, j.method,
        j.headers, j.payload, coalesce(j.schedule, (:schedules)[1]),
        CASE WHEN j.labels IS NOT NULL THEN ARRAY(SELECT json_array_elements_text(j.labels)) END,
        j.after, :policy
    FROM unnest(
        :ids::uuid[], :tenants::text[], :times::timestamptz[], :statuses::text[],
        :creators::text[], :traceparents::text[], :are_alerts::boolean[], :names::text[],
        :tasks::text[], :lanes::text[], :targets::text[], :methods::text[], :headers::text[],
        :payloads::bytea[], :schedules::text[], :labels::json[], :afters::text[],
        :policies::json[]
    ) AS j (id, tenant, created_at, status, created_by, traceparent, is_alert, name, task, lane,
            target, method, headers, payload, schedule, labels, after, policy),
    LATERAL (SELECT coalesce(j.created_at, (:times)[1]) AS at) made,
    json_populate_record((SELECT json_populate_record(NULL::jobs, (:policies)[1])), j.policy) own
    RETURNING id, tenant, labels
)
INSERT INTO job_labels SELECT tenant, unnest(labels), id FROM added WHERE labels IS NOT NULL;

-- name: update_jobs
-- `changes` are JSON objects of the columns to set, and `payloads` are NULL where they stay.
WITH changed AS (
    UPDATE jobs SET
        (status, version, anchor, holds_name, :definition) = (
            SELECT status, version, anchor,
                name IS NOT NULL AND (jobs.holds_name OR name IS DISTINCT FROM jobs.name),
                :definition
            FROM json_populate_record(jobs, j.changes)),
        payload = coalesce(j.payload, jobs.payload), updated_at = :now
    FROM unnest(:ids::uuid[], :changes::json[], :payloads::bytea[]) AS j (id, changes, payload),
        LATERAL (SELECT ctid, labels, name FROM jobs WHERE id = j.id LIMIT 1) old
    WHERE jobs.ctid = old.ctid
    RETURNING jobs.id, jobs.tenant, coalesce(old.labels, '{}') AS old,
        coalesce(jobs.labels, '{}') AS new, nullif(old.name, jobs.name) AS former_name
), renamed AS (
    INSERT INTO former_names
    SELECT tenant, former_name, id FROM changed WHERE former_name IS NOT NULL ON CONFLICT DO NOTHING
), added AS (
    INSERT INTO job_labels
    SELECT tenant, label, id FROM changed, unnest(new) AS label WHERE label <> ALL (old)
)
DELETE FROM job_labels WHERE ctid = ANY (ARRAY(
    SELECT l.ctid FROM changed, unnest(old) AS gone, LATERAL (
        SELECT ctid FROM job_labels
        WHERE tenant = changed.tenant AND label = gone AND job_id = changed.id LIMIT 1) l
    WHERE gone <> ALL (new)));

-- name: mark_cancelled
-- Gives the tenants whose followers now have an ending to count.
WITH marked AS (
    UPDATE jobs SET status = 'CANCELLED', finished_at = :now, updated_at = :now, holds_name = false,
        version = version + 1
    WHERE id = ANY (:job_ids::uuid[]) RETURNING id, tenant, followed
), told AS (
    INSERT INTO endings (tenant, job_id, at, status)
    SELECT tenant, id, :now, 'CANCELLED' FROM marked WHERE followed RETURNING tenant
)
SELECT DISTINCT tenant FROM told;

-- name: reopen_jobs
UPDATE jobs j SET status = 'SCHEDULED', finished_at = NULL,
    first_ending = coalesce(first_ending, status), followed = false,
    holds_name = name IS NOT NULL AND id = (
        SELECT id FROM jobs WHERE tenant = j.tenant AND name = j.name
        ORDER BY name DESC, id DESC LIMIT 1
    ) AND NOT EXISTS (
        SELECT FROM jobs WHERE tenant = j.tenant AND name = j.name AND holds_name OFFSET 0)
WHERE id = ANY (:job_ids::uuid[]) AND status::text IN ('SUCCEEDED', 'FAILED');

-- name: resolve_names
SELECT n.name, coalesce(
    (SELECT id FROM jobs WHERE tenant = :tenant AND name = n.name AND holds_name),
    (SELECT id FROM jobs WHERE tenant = :tenant AND name BETWEEN n.name AND n.name
     ORDER BY name DESC, id DESC LIMIT 1))::text AS id
FROM unnest(:names::text[]) AS n (name);

-- name: lock_names
SELECT pg_advisory_xact_lock(hashtext(current_schema || :tenant), stripe)
FROM unnest(:stripes::integer[]) AS stripe;

-- name: lock_jobs
SELECT j.* FROM unnest(:job_ids::uuid[]) AS wanted (job_id), LATERAL (
    SELECT id::text, tenant, status::text, version, anchor, payload, :definition,
        is_skip_by_after(last_run) AS skipped
    FROM jobs WHERE id = wanted.job_id AND coalesce(tenant = :tenant) FOR NO KEY UPDATE) j;

-- name: lock_free_jobs
SELECT ARRAY(
    SELECT id::text FROM jobs WHERE id = ANY (:job_ids::uuid[]) FOR NO KEY UPDATE SKIP LOCKED);

-- name: lock_tenant
SELECT FROM tenants WHERE name = :tenant FOR NO KEY UPDATE;

-- name: count_unfinished
SELECT count(*) FROM (
    SELECT FROM jobs WHERE tenant = :tenant AND status IN ('SCHEDULED', 'PAUSED') LIMIT :most
) unfinished;
