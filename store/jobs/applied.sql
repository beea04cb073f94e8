-- name: read_applied
SELECT n.name, a.* FROM unnest(:names::text[]) AS n (name), LATERAL (
    SELECT asked_at, digests FROM applied_definitions
    WHERE tenant = :tenant AND name_digest = sha256(convert_to(n.name, 'UTF8')) LIMIT 1) a;

-- name: note_applied
INSERT INTO applied_definitions AS a (tenant, name_digest, asked_at, digests)
SELECT :tenant, sha256(convert_to(name, 'UTF8')), :asked_at, ARRAY[digest]
FROM unnest(:names::text[], :digests::bytea[]) AS n (name, digest)
ON CONFLICT (tenant, name_digest) DO UPDATE SET
    asked_at = greatest(a.asked_at, excluded.asked_at),
    digests = (excluded.digests || array_remove(a.digests, excluded.digests[1]))[1 : :most];

-- name: forget_oldest
DELETE FROM applied_definitions WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM applied_definitions WHERE tenant = :tenant AND asked_at <= (
        SELECT asked_at FROM applied_definitions WHERE tenant = :tenant
        ORDER BY asked_at DESC OFFSET :most LIMIT 1)
    FOR UPDATE SKIP LOCKED));
