-- name: add_sign_in
-- Each new one clears away some that have expired.
WITH cleared AS (
    DELETE FROM sign_ins WHERE hash = ANY (ARRAY(
        SELECT hash FROM sign_ins WHERE expires_at < now()
        ORDER BY expires_at LIMIT 100 FOR UPDATE SKIP LOCKED))
)
INSERT INTO sign_ins (hash, key_id, is_link, expires_at)
VALUES (:hash, :key_id, :is_link, now() + :lifetime::interval);

-- name: take_link
DELETE FROM sign_ins WHERE hash = :hash AND is_link AND coalesce(expires_at > now())
RETURNING (SELECT id FROM api_keys WHERE id = key_id AND revoked_at IS NULL);

-- name: signed_in
SELECT k.tenant, k.id AS key_id, k.read_only, t.tasks, t.max_active_jobs, t.max_request_rate,
    ARRAY(SELECT task FROM holds WHERE tenant = k.tenant ORDER BY task) AS held
FROM api_keys k, LATERAL (SELECT * FROM tenants WHERE name = k.tenant LIMIT 1) t
WHERE k.revoked_at IS NULL AND k.id = (
    SELECT key_id FROM sign_ins
    WHERE hash = :hash AND NOT is_link AND coalesce(expires_at > now()));

-- name: remove_sign_in
DELETE FROM sign_ins WHERE hash = :hash;
