-- name: save_slots
WITH periods AS (
    INSERT INTO lateness_periods
    SELECT * FROM json_populate_recordset(NULL::lateness_periods, :periods)
    ON CONFLICT (tenant, at, node_id) DO UPDATE
    SET positions = excluded.positions, counts = excluded.counts
)
INSERT INTO stats SELECT * FROM json_populate_recordset(NULL::stats, :slots)
ON CONFLICT (tenant, at, node_id) DO UPDATE
SET started = excluded.started, succeeded = excluded.succeeded, failed = excluded.failed,
    skipped = excluded.skipped, backlog = excluded.backlog, positions = excluded.positions,
    counts = excluded.counts;

-- name: sums
-- By step. Nodes of 0.1.0 each counted a part of the backlog, so a slot's parts are added.
SELECT at, sum(started)::bigint AS started, sum(succeeded)::bigint AS succeeded,
    sum(failed)::bigint AS failed, sum(skipped)::bigint AS skipped, max(backlog)::bigint AS backlog,
    bool_or(has_coarse) AS has_coarse
FROM (
    SELECT date_bin(:step, at, :start) AS at, sum(started) AS started, sum(succeeded) AS succeeded,
        sum(failed) AS failed, sum(skipped) AS skipped, sum(backlog) AS backlog,
        bool_or(positions IS NULL) AS has_coarse
    FROM stats WHERE tenant = :tenant AND at >= :start GROUP BY stats.at) slots
GROUP BY at;

-- name: fine_lateness
SELECT step.at, merged.* FROM unnest(:steps::timestamptz[]) AS step (at), LATERAL (
    SELECT array_agg(position) AS positions, array_agg(count) AS counts FROM (
        SELECT position, sum(count) AS count FROM (
            SELECT unnest(positions) AS position, unnest(counts) AS count FROM stats
            WHERE NOT :by_period AND tenant = :tenant AND at >= step.at AND at < step.at + :step
            UNION ALL
            SELECT unnest(positions), unnest(counts) FROM lateness_periods
            WHERE :by_period AND tenant = :tenant AND at >= step.at AND at < step.at + :step) parts
        GROUP BY position) sums) merged
WHERE merged.positions IS NOT NULL;

-- name: coarse_lateness
-- Naming each count is several times as quick as unnesting them. `||` unpacks the array only once.
SELECT step.at, (
    SELECT array_replace(ARRAY[
        sum(c[1]), sum(c[2]), sum(c[3]), sum(c[4]), sum(c[5]), sum(c[6]), sum(c[7]), sum(c[8]),
        sum(c[9]), sum(c[10]), sum(c[11]), sum(c[12]), sum(c[13]), sum(c[14]), sum(c[15]),
        sum(c[16]), sum(c[17]), sum(c[18]), sum(c[19]), sum(c[20]), sum(c[21]), sum(c[22]),
        sum(c[23]), sum(c[24]), sum(c[25]), sum(c[26]), sum(c[27])], NULL, 0)
    FROM (
        SELECT lateness || '{}' AS c FROM stats
        WHERE tenant = :tenant AND at >= step.at AND at < step.at + :step AND positions IS NULL
        OFFSET 0) slots) AS counts
FROM unnest(:steps::timestamptz[]) AS step (at);

-- name: started_in
SELECT coalesce(sum(started), 0) FROM stats WHERE tenant = :tenant AND at = :slot;
