-- What lets an erase find all that is held of a job.

-- The names that a job had before it was renamed.
CREATE TABLE former_names (
    tenant text COLLATE "C",
    name   text COLLATE "C",
    job_id uuid,
    PRIMARY KEY (tenant, name, job_id)
);
CREATE INDEX former_names_by_job ON former_names (job_id);

-- The ids that some JSON has under the key `jobId`, which text within a string cannot imitate.
CREATE FUNCTION job_ids_in(document text) RETURNS uuid[] IMMUTABLE RETURN ARRAY(
    SELECT DISTINCT found[1]::uuid FROM regexp_matches(
        document, '"jobId" ?: ?"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"', 'g') AS found);

CREATE INDEX alert_events_by_job ON alert_events USING gin (job_ids_in(samples::text))
    WITH (fastupdate = off);

-- A function, since that index needs a kind of scan that is off for every statement.
CREATE FUNCTION alert_events_naming(job_ids uuid[], most integer) RETURNS tid[] STABLE
SET enable_bitmapscan = on RETURN ARRAY(
    SELECT ctid FROM alert_events WHERE job_ids_in(samples::text) && job_ids LIMIT most);

-- The jobs that an alert's message names. The message is a job too.
CREATE TABLE alert_mentions (
    job_id     uuid,
    message_id uuid,
    PRIMARY KEY (job_id, message_id)
);
CREATE INDEX alert_mentions_by_message ON alert_mentions (message_id);
INSERT INTO alert_mentions
SELECT unnest(job_ids_in(encode(payload, 'escape'))), id FROM jobs WHERE is_alert;

-- The key of a creation expires exactly 24 hours after the time in its jobs' ids, so the index by
-- expiry leads from a job to the answer that holds it.
UPDATE idempotency_keys SET expires_at = timestamptz 'epoch' + interval '24 hours'
    + ('x' || replace(substring(
        encode(substring(answer FOR 40), 'escape') FROM '[0-9a-f]{8}-[0-9a-f]{4}'), '-', '')
      )::bit(48)::bigint * interval '1 millisecond'
WHERE encode(substring(answer FOR 70), 'escape') ~ '^(\{"items":\[)?\{"jobId":"[0-9a-f-]{36}","name"';

-- A key's recent starts outlast its jobs, or an erase would lift its rate. So only a digest of the
-- key stays with them. That is all that changes in `limit_on`.
CREATE FUNCTION digest_of(key text) RETURNS text STABLE
RETURN encode(sha256(convert_to(key, 'UTF8')), 'base64');
UPDATE limit_keys SET key = digest_of(key);

CREATE OR REPLACE FUNCTION limit_on(lane text) RETURNS TABLE (
    concurrency integer, starts integer, opens_at timestamptz,
    key_concurrency integer, key_starts integer, key_opens_at timestamptz
) STABLE BEGIN ATOMIC
    SELECT l.concurrency, whole.starts, whole.opens_at, l.key_concurrency, own.starts, own.opens_at
    FROM (
        SELECT * FROM limits
        WHERE tenant = split_part(lane, ' ', 1) AND name = split_part(lane, ' ', 4) LIMIT 1
    ) l LEFT JOIN LATERAL (
        SELECT start_times, start_counts FROM limit_keys
        WHERE l.key_rate IS NOT NULL
          AND tenant = l.tenant AND name = l.name AND key = digest_of(split_part(lane, ' ', 7))
        LIMIT 1
    ) k ON true,
    rate_left(l.rate, l.per, l.start_times, l.start_counts) whole,
    rate_left(l.key_rate, l.key_per, k.start_times, k.start_counts) own;
END;
