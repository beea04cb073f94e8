-- name: take_keys
-- Gives the keys that were free, or had expired. 0.1.0 stored a quoted key with its quotes.
INSERT INTO idempotency_keys (tenant, key, fingerprint, answer, expires_at)
SELECT *, now() + interval '24 hours'
FROM unnest(:tenant::text[], :key::text[], :fingerprint::bytea[], :answer::bytea[])
    AS k (tenant, key, fingerprint, answer)
WHERE NOT EXISTS (
    SELECT FROM idempotency_keys
    WHERE tenant = k.tenant AND key = '"' || k.key || '"' AND coalesce(expires_at > now()) OFFSET 0)
ON CONFLICT (tenant, key) DO UPDATE
SET fingerprint = excluded.fingerprint, answer = excluded.answer, expires_at = excluded.expires_at
WHERE idempotency_keys.expires_at <= now()
RETURNING tenant, key;

-- name: find_keys
-- 0.1.0 may have stored both spellings of a key, for different requests.
SELECT k.tenant, k.key, i.*
FROM unnest(:tenant::text[], :key::text[], :fingerprint::bytea[]) AS k (tenant, key, fingerprint),
LATERAL (
    SELECT stored.* FROM unnest(ARRAY[k.key, '"' || k.key || '"']) AS spelling, LATERAL (
        SELECT fingerprint, answer FROM idempotency_keys
        WHERE tenant = k.tenant AND key = spelling AND coalesce(expires_at > now()) LIMIT 1) stored
    ORDER BY stored.fingerprint = k.fingerprint DESC LIMIT 1) i;

-- name: store_answer
UPDATE idempotency_keys SET answer = :answer WHERE tenant = :tenant AND key = :key;
