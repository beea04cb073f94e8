-- name: rooms
SELECT lane, (SELECT task FROM holds_on(lane) LIMIT 1) AS hold, l.*
FROM unnest(:lanes::text::text[]) AS lane LEFT JOIN LATERAL limit_on(lane) l ON true;

-- name: leased_under_limits
-- The leases of all lanes that have a limit in common with one of these.
SELECT lane, count(started_at) AS running, count(*) - count(started_at) AS claimed FROM leases
WHERE (:claims_count OR started_at IS NOT NULL)
  AND coalesce((split_part(lane, ' ', 1), split_part(lane, ' ', 4)) IN (
      SELECT split_part(asked, ' ', 1), split_part(asked, ' ', 4)
      FROM unnest(:lanes::text::text[]) AS asked))
GROUP BY lane;

-- name: lock_free_limits
SELECT unnest(lanes) FROM (
    SELECT split_part(lane, ' ', 1), split_part(lane, ' ', 4), array_agg(lane)
    FROM unnest(:lanes::text::text[]) AS lane GROUP BY 1, 2
) AS k (tenant, name, lanes)
WHERE CASE
    WHEN (SELECT true FROM limits WHERE tenant = k.tenant AND name = k.name
          FOR NO KEY UPDATE SKIP LOCKED) THEN false
    ELSE EXISTS (SELECT FROM limits WHERE tenant = k.tenant AND name = k.name OFFSET 0) END;

-- name: log_starts
-- A NULL key stands for the limit as a whole. This statement follows the starts, so it logs them
-- as a little later than they were, never earlier.
WITH started AS (
    SELECT s.*, l.* FROM unnest(
        :tenants::text::text[], :names::text::text[], :keys::text::text[], :counts::text::integer[]
    ) AS s (tenant, name, key, added),
    LATERAL (
        SELECT ctid AS address, key_per FROM limits WHERE tenant = s.tenant AND name = s.name
        LIMIT 1) l
), whole AS (
    UPDATE limits SET (start_times, start_counts) = (
        SELECT * FROM with_starts(per, start_times, start_counts, statement_timestamp(), added))
    FROM started WHERE key IS NULL AND limits.ctid = address
)
INSERT INTO limit_keys AS k
SELECT tenant, name, digest_of(key), ARRAY[statement_timestamp()], ARRAY[added],
    statement_timestamp() + key_per
FROM started WHERE key IS NOT NULL
ON CONFLICT (tenant, name, key) DO UPDATE
SET expires_at = excluded.expires_at, (start_times, start_counts) = (
    SELECT * FROM with_starts(
        excluded.expires_at - statement_timestamp(), k.start_times, k.start_counts,
        statement_timestamp(), excluded.start_counts[1]));
