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
