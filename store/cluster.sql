-- name: heartbeat
WITH me AS (
    INSERT INTO nodes (id, roles, first_bucket, last_bucket, lease_until, schema_version)
    VALUES (:node_id, :roles, :first_bucket, :last_bucket, now() + :lease::float8 * interval '1s',
            :schema_version)
    ON CONFLICT (id) DO UPDATE
    SET roles = excluded.roles, first_bucket = excluded.first_bucket,
        last_bucket = excluded.last_bucket, lease_until = excluded.lease_until
    RETURNING *
)
SELECT
    (SELECT json_agg(n) FROM (
        SELECT id, roles, last_bucket - first_bucket + 1 AS buckets, started_at
        FROM (TABLE me UNION ALL
              SELECT * FROM nodes WHERE lease_until > now() AND id <> :node_id) n
        ORDER BY id) n) AS nodes,
    (SELECT coalesce(json_agg(e), '[]') FROM (
        SELECT id, tasks, concurrency, started_at FROM executors WHERE lease_until > now()
        ORDER BY id) e) AS executors,
    ARRAY(SELECT name FROM tasks) AS offered,
    clock_timestamp() AS now;

-- name: remove_node
DELETE FROM nodes WHERE id = :node_id;

-- name: give_up_duties
DELETE FROM duties WHERE node_id = :node_id;

-- name: greet
-- Says whether any executor has come, gone, or changed its tasks.
WITH hello AS (
    SELECT * FROM json_to_recordset(:hellos)
        AS hello (worker_id text, tasks text[], concurrency integer)
), renewed AS (
    INSERT INTO executors (id, tasks, concurrency, lease_until)
    SELECT worker_id, tasks, concurrency,
        now() + (tasks <> '{}')::integer * :lease::float8 * interval '1s'
    FROM hello ORDER BY worker_id
    ON CONFLICT (id) DO UPDATE SET tasks = excluded.tasks, lease_until = excluded.lease_until
), offered AS (
    INSERT INTO tasks SELECT DISTINCT unnest(tasks) FROM hello ORDER BY 1
    ON CONFLICT DO NOTHING
)
SELECT bool_or(tasks <> coalesce(
    (SELECT tasks FROM executors WHERE id = worker_id AND lease_until > now()), '{}'))
FROM hello;

-- name: take_duty
INSERT INTO duties VALUES (:duty, :node_id, now() + :seconds::float8 * interval '1s')
ON CONFLICT (name) DO UPDATE SET node_id = excluded.node_id, lease_until = excluded.lease_until
WHERE duties.node_id = excluded.node_id OR duties.lease_until < now()
RETURNING true;

-- name: clock
SELECT clock_timestamp();
