-- name: put_limit
INSERT INTO limits (tenant, name, concurrency, rate, per, key_concurrency, key_rate, key_per)
VALUES (:tenant, :name, :concurrency, :rate, :per, :key_concurrency, :key_rate, :key_per)
ON CONFLICT (tenant, name) DO UPDATE
SET concurrency = :concurrency, rate = :rate, per = :per,
    key_concurrency = :key_concurrency, key_rate = :key_rate, key_per = :key_per;

-- name: delete_limit
DELETE FROM limits WHERE tenant = :tenant AND name = :name RETURNING true;

-- name: read_limits
SELECT name, concurrency, rate, per, key_concurrency, key_rate, key_per FROM limits
WHERE tenant = :tenant AND name BETWEEN :first AND :last ORDER BY name;

-- name: existing_limits
SELECT l.* FROM unnest(:tenant::text[], :name::text[]) AS k (tenant, name), LATERAL (
    SELECT tenant, name FROM limits WHERE tenant = k.tenant AND name = k.name LIMIT 1) l;
