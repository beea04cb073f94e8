-- name: count_rows
SELECT pg_stat_get_dead_tuples('fires'::regclass) AS dead,
    pg_stat_get_live_tuples('fires'::regclass) AS live;

-- name: set_timeout
-- In place of the role's. Not behind a pooler, which makes up the process id: other clients would
-- inherit the setting there.
SELECT set_config('statement_timeout', :timeout, false) WHERE pg_backend_pid() = :pid;
