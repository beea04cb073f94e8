-- name: latest_fence
SELECT last_value AS fence, (SELECT floor FROM lease_marks WHERE id) AS floor FROM fences;

-- name: clear_marks
UPDATE lease_marks SET floor = 0, older = '{}' WHERE id;

-- name: mark
SELECT :fence::bigint AS fence, pg_current_xact_id()::text AS transaction,
    pg_postmaster_start_time() AS server_started;

-- name: move_marks
WITH judged AS (
    SELECT pg_postmaster_start_time() = :server_started AS same_server,
        pg_snapshot_xmin(pg_current_snapshot()) > :transaction::text::xid8 AS all_ended
), moved AS (
    UPDATE lease_marks SET floor = :fence, older = ARRAY(SELECT fence FROM leases WHERE fence < :fence)
    FROM judged WHERE id AND same_server AND all_ended AND floor < :fence
)
SELECT all_ended OR NOT same_server FROM judged;
