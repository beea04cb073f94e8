-- name: take_keys
-- Gives the keys that were free, or had expired.
INSERT INTO idempotency_keys (tenant, key, fingerprint, answer, expires_at)
SELECT *, now() + interval '24 hours'
FROM unnest(:tenant::text[], :key::text[], :fingerprint::bytea[], :answer::bytea[])
ON CONFLICT (tenant, key) DO UPDATE
SET fingerprint = excluded.fingerprint, answer = excluded.answer, expires_at = excluded.expires_at
WHERE idempotency_keys.expires_at <= now()
RETURNING tenant, key;

-- name: find_keys
SELECT k.*, i.* FROM unnest(:tenants::text[], :keys::text[]) AS k (tenant, key), LATERAL (
    SELECT fingerprint, answer FROM idempotency_keys
    WHERE tenant = k.tenant AND key = k.key AND coalesce(expires_at > now()) LIMIT 1) i;

-- name: store_answer
UPDATE idempotency_keys SET answer = :answer WHERE tenant = :tenant AND key = :key;
