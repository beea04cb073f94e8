-- name: describe_server
SELECT pg_backend_pid() AS pid, current_setting('server_encoding') AS encoding,
    'off' IN (current_setting('fsync'), current_setting('synchronous_commit')) AS unsafe;
