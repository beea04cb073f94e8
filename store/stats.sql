-- name: save_slots
INSERT INTO stats SELECT * FROM json_populate_recordset(NULL::stats, :slots)
ON CONFLICT (tenant, at, node_id) DO UPDATE
SET started = excluded.started, succeeded = excluded.succeeded, failed = excluded.failed,
    skipped = excluded.skipped, backlog = excluded.backlog, lateness = excluded.lateness;

-- name: slots_since
SELECT at, started, succeeded, failed, skipped, backlog, lateness FROM stats
WHERE tenant = :tenant AND at >= :since;
