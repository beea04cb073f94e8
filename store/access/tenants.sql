-- name: ensure_tenant
INSERT INTO tenants (name, webhook_secret) VALUES (:name, :secret) ON CONFLICT DO NOTHING;

-- name: get_tenant
SELECT name, webhook_secret, tasks, max_active_jobs, max_request_rate, created_at
FROM tenants WHERE name = :name;

-- name: list_tenants
SELECT name, webhook_secret, tasks, max_active_jobs, max_request_rate, created_at
FROM tenants ORDER BY name;

-- name: update_tenant
-- `changes` is a JSON object of the columns to set.
UPDATE tenants t SET (tasks, max_active_jobs, max_request_rate) = (
    SELECT tasks, max_active_jobs, max_request_rate FROM json_populate_record(t, :changes))
WHERE name = :name
RETURNING name, webhook_secret, tasks, max_active_jobs, max_request_rate, created_at;

-- name: rotate_secret
UPDATE tenants
SET webhook_secret = :secret, previous_secret = webhook_secret,
    previous_secret_until = now() + :grace::interval
WHERE name = :name
RETURNING name, webhook_secret, tasks, max_active_jobs, max_request_rate, created_at;

-- name: signing_secrets
SELECT name, array_remove(
    ARRAY[webhook_secret, CASE WHEN previous_secret_until > now() THEN previous_secret END], NULL
) AS secrets
FROM tenants WHERE name = ANY (:names);

-- name: create_key
INSERT INTO api_keys (id, hash, tenant, read_only, note)
VALUES (:key_id, :hash, :tenant, :read_only, :note);

-- name: list_keys
SELECT id, tenant, read_only, note, created_at, revoked_at FROM api_keys
WHERE :tenant::text IS NULL OR tenant = :tenant ORDER BY tenant, created_at;

-- name: revoke_key
UPDATE api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = :key_id RETURNING true;

-- name: authenticate
SELECT k.hash, k.tenant, k.id AS key_id, k.read_only, t.tasks, t.max_active_jobs, t.max_request_rate,
    ARRAY(SELECT task FROM holds WHERE tenant = k.tenant) AS held
FROM api_keys k, LATERAL (SELECT * FROM tenants WHERE name = k.tenant LIMIT 1) t
WHERE k.revoked_at IS NULL AND k.hash = ANY (:hashes);
