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
SELECT name FROM limits WHERE tenant = :tenant AND name = ANY (:names);

-- name: limit_states
-- Where none of the limits exists, one row still gives the time.
SELECT statement_timestamp() AS now, k.tenant, k.name, l.*, f.*
FROM (SELECT) always LEFT JOIN (
    unnest(:tenant::text[], :name::text[]) AS k (tenant, name)
    CROSS JOIN LATERAL (
        SELECT concurrency, rate, per, start_times, start_counts FROM limits
        WHERE tenant = k.tenant AND name = k.name LIMIT 1
    ) l CROSS JOIN LATERAL (
        SELECT count(started_at) AS running, count(*) AS leased FROM fires
        WHERE state = 'leased' AND lane > k.tenant || ' ' AND lane < k.tenant || '!'
          AND split_part(lane, ' ', 4) = k.name
    ) f
) ON true;

-- name: lock_free_limits
SELECT k.* FROM unnest(:tenant::text[], :name::text[]) AS k (tenant, name), LATERAL (
    SELECT FROM limits WHERE tenant = k.tenant AND name = k.name FOR UPDATE SKIP LOCKED) l;

-- name: log_starts
UPDATE limits SET start_times = :times, start_counts = :counts
WHERE tenant = :tenant AND name = :name;
