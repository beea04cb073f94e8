-- The lanes of a tenant lie between `low` and `high`.

-- name: count
-- By tenant and task, or by each of `limits`. Without a `way` in, it counts only what is leased.
-- It reads at most `most_fires` due fires, of `most_lanes` lanes. NULL sets no bound.
-- Tasks share the room of a key or a limit in proportion to what they have waiting. Their parts are
-- rounded up, since a task that is told 0 may be given no worker at all.
WITH by_lane AS (
    (SELECT lane, count(*) AS due, min(due_at) AS oldest, 0 AS running FROM (
        SELECT due.* FROM unnest('{head,pending}'::fire_state[]) AS wanted, LATERAL (
            SELECT lane, due_at FROM fires
            WHERE :way::text = 'time' AND fence IS NULL AND state = wanted AND due_at <= now()
              AND lane > :low AND lane < :high
            UNION ALL
            SELECT lane, due_at FROM fires
            WHERE :way = 'lane' AND state <> 'leased' AND state = wanted AND due_at <= now()
              AND lane > :low AND lane < :high
            OFFSET 0) due
        LIMIT :most_fires) due
    GROUP BY lane LIMIT :most_lanes)
    UNION ALL
    SELECT lane, count(*) - count(started_at), min(due_at) FILTER (WHERE started_at IS NULL),
        count(started_at)
    FROM leases WHERE lane > :low AND lane < :high GROUP BY lane
), by_key AS (
    SELECT tenant, name, key, task, min(lane) AS lane, count(*) AS lanes, min(oldest) AS oldest,
        sum(due) AS due, sum(running) AS running,
        coalesce(sum(due) FILTER (WHERE EXISTS (SELECT FROM holds_on(lane))), 0) AS held,
        sum(sum(running)) OVER (PARTITION BY tenant, name, key) AS key_running,
        sum(sum(running)) OVER (PARTITION BY tenant, name) AS limit_running
    FROM by_lane, LATERAL (
        SELECT split_part(lane, ' ', 1) AS tenant, split_part(lane, ' ', 2) AS task,
            split_part(lane, ' ', 4) AS name, split_part(lane, ' ', 7) AS key) parts
    WHERE :limits::text[] IS NULL OR name IN (SELECT unnest(:limits))
    GROUP BY tenant, name, key, task
), within_keys AS (
    SELECT *, sum(due - held) OVER (PARTITION BY tenant, name, key) AS key_wants FROM by_key
), by_limit AS (
    SELECT tenant, name, CASE WHEN :limits IS NULL THEN task ELSE name END AS subject,
        min(oldest) AS oldest, sum(lanes) AS lanes, sum(due) AS due, sum(running) AS running,
        sum(held) AS held,
        sum(CASE WHEN key_room < key_wants AND due > held
                 THEN (due - held) * greatest(0, key_room) / key_wants ELSE due - held END) AS wants,
        least(min(concurrency - limit_running), min(starts)) AS room,
        min(oldest) FILTER (WHERE due > held) AS oldest_unheld,
        min(starts) AS starts,
        bool_or(key_room < key_wants AND key_room = key_starts) AS by_key_rate
    FROM within_keys
    LEFT JOIN LATERAL (SELECT * FROM limit_on(lane) WHERE name <> '' OFFSET 0) l ON true,
    LATERAL (SELECT least(key_concurrency - key_running, key_starts) AS key_room) own
    GROUP BY tenant, name, subject
), within_limits AS (
    SELECT *, ceil(round(CASE WHEN room < sum(wants) OVER whole AND wants > 0
        THEN wants * greatest(0, room) / sum(wants) OVER whole ELSE wants END, 9)) AS ready
    FROM by_limit WINDOW whole AS (PARTITION BY tenant, name)
)
SELECT tenant, subject AS name, sum(due)::bigint AS due, sum(ready)::bigint AS ready,
    min(oldest) AS oldest, sum(running)::bigint AS running, sum(held)::bigint AS held,
    sum(lanes)::bigint AS lanes,
    min(oldest_unheld) FILTER (WHERE ready = due - held) AS oldest_free,
    array_to_json((array_agg(bound.by ORDER BY due - held - ready DESC, name)
        FILTER (WHERE bound.by IS NOT NULL))[1 : 5])::text AS limits
FROM within_limits w LEFT JOIN LATERAL (
    -- Which of the limit's four caps binds. The whole limit's do if they cut what the keys allow.
    SELECT json_build_array(name, due - held, ready::bigint, oldest_unheld, per_key,
        CASE WHEN per_key AND by_rate THEN key_rate WHEN per_key THEN key_concurrency
             WHEN by_rate THEN rate ELSE concurrency END,
        date_part('epoch', CASE WHEN by_rate AND per_key THEN key_per WHEN by_rate THEN per END))
    FROM limits, LATERAL (SELECT ready >= round(wants, 9) AND coalesce(room > 0, true)) k (per_key),
    LATERAL (SELECT CASE WHEN per_key THEN by_key_rate ELSE room = starts END) r (by_rate)
    WHERE ready < due - held AND tenant = w.tenant AND name = w.name LIMIT 1
) bound (by) ON true
GROUP BY tenant, subject;

-- name: way_in
SELECT CASE
    WHEN (SELECT valid_until > now() FROM backlogs ORDER BY tenant, task LIMIT 1) IS NOT TRUE
        THEN 'time'
    WHEN NOT EXISTS (
        SELECT FROM unnest('{pending,head}'::fire_state[]) AS wanted, LATERAL (
            SELECT FROM fires
            WHERE state <> 'leased' AND state = wanted AND lane > :low AND lane < :high OFFSET 0) f
        OFFSET :few)
        THEN 'lane'
END;

-- name: stored_counts
SELECT task, due, ready, oldest, oldest_free, limits FROM backlogs WHERE tenant = :tenant;

-- name: remove_counts
DELETE FROM backlogs WHERE tenant > '';

-- name: store_counts
INSERT INTO backlogs (tenant, task, due, ready, oldest, oldest_free, limits, valid_until)
SELECT *, now() + :valid_for::float8 * interval '1s' FROM unnest(
    :tenant::text[], :name::text[], :due::bigint[], :ready::bigint[], :oldest::timestamptz[],
    :oldest_free::timestamptz[], :limits::text[])
ON CONFLICT DO NOTHING;

-- name: tasks_of
-- A follower has no fire yet, and a paused job may have one that a trigger made.
WITH RECURSIVE found (state, task) AS (
    SELECT wanted, '' COLLATE "C" FROM unnest('{pending,head}'::fire_state[]) AS wanted
    UNION ALL
    SELECT found.state, split_part(following.lane, ' ', 2) FROM found, LATERAL (
        SELECT lane FROM fires
        WHERE state <> 'leased' AND state = found.state
          AND lane > :low || found.task || '!' AND lane < :high
        ORDER BY lane LIMIT 1) following
), scheduled (task) AS (
    SELECT '' COLLATE "C"
    UNION ALL
    SELECT following.task FROM scheduled, LATERAL (
        SELECT task FROM jobs WHERE tenant = :tenant AND status = 'SCHEDULED' AND task > scheduled.task
        ORDER BY task LIMIT 1) following
)
SELECT task FROM found WHERE task <> '' UNION SELECT task FROM scheduled WHERE task <> '';

-- name: overdue_by_task
SELECT split_part(lane, ' ', 2) AS task, count(*) FROM leases f
WHERE lane > :low AND lane < :high AND started_at < now() - interval '1s'
  AND (SELECT is_overdue(started_at, timeout, notice, updated_at, lease) FROM jobs WHERE id = f.job_id)
GROUP BY task;
