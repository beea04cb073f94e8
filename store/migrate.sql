-- name: take_turn
SELECT pg_advisory_xact_lock(hashtext(:namespace));

-- name: has_schema
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = :namespace);

-- name: create_log
CREATE TABLE IF NOT EXISTS migrations (
    number     integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: current_version
SELECT coalesce(max(number), 0) FROM migrations;

-- name: log_migration
INSERT INTO migrations VALUES (:number);

-- name: older_nodes
-- Before migration 4 the table has no `schema_version`.
SELECT id, lease_until > clock_timestamp() AS is_live FROM nodes
WHERE coalesce((to_jsonb(nodes) ->> 'schema_version')::integer, 1) < :version ORDER BY id;
