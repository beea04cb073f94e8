-- name: take_keys
-- Gives the keys that were free, or had expired. 0.1.0 stored a quoted key with its quotes.
-- The key of a creation expires by its jobs' time, which is how `answers_from` finds it.
INSERT INTO idempotency_keys (tenant, key, fingerprint, answer, expires_at)
SELECT tenant, key, fingerprint, answer, coalesce(created_at, now()) + interval '24 hours'
FROM unnest(
    :tenant::text[], :key::text[], :fingerprint::bytea[], :answer::bytea[],
    :created_at::timestamptz[]
) AS k (tenant, key, fingerprint, answer, created_at)
WHERE NOT EXISTS (
    SELECT FROM idempotency_keys
    WHERE tenant = k.tenant AND key = '"' || k.key || '"' AND coalesce(expires_at > now()) OFFSET 0)
ON CONFLICT (tenant, key) DO UPDATE
SET fingerprint = excluded.fingerprint, answer = excluded.answer, expires_at = excluded.expires_at
WHERE idempotency_keys.expires_at <= now()
RETURNING tenant, key;

-- name: find_keys
-- 0.1.0 may have stored both spellings of a key, for different requests.
SELECT k.tenant, k.key, i.*, NULL::timestamptz AS created_at
FROM unnest(:tenant::text[], :key::text[], :fingerprint::bytea[]) AS k (tenant, key, fingerprint),
LATERAL (
    SELECT stored.* FROM unnest(ARRAY[k.key, '"' || k.key || '"']) AS spelling, LATERAL (
        SELECT fingerprint, answer FROM idempotency_keys
        WHERE tenant = k.tenant AND key = spelling AND coalesce(expires_at > now()) LIMIT 1) stored
    ORDER BY stored.fingerprint = k.fingerprint DESC LIMIT 1) i;

-- name: store_answers
UPDATE idempotency_keys SET answer = a.answer
FROM unnest(:keys::text[], :answers::bytea[]) AS a (key, answer), LATERAL (
    SELECT ctid FROM idempotency_keys WHERE tenant = :tenant AND key = a.key LIMIT 1) k
WHERE idempotency_keys.ctid = k.ctid;

-- name: answers_from
SELECT k.* FROM unnest(:times::timestamptz[]) AS created_at, LATERAL (
    SELECT key, octet_length(answer) AS size FROM idempotency_keys
    WHERE expires_at = created_at + interval '24 hours' AND coalesce(tenant = :tenant)
      AND answer IS NOT NULL OFFSET 0) k
ORDER BY k.key;

-- name: lock_answers
SELECT k.* FROM unnest(:keys::text[]) AS wanted, LATERAL (
    SELECT key, answer FROM idempotency_keys WHERE tenant = :tenant AND key = wanted FOR UPDATE) k;
