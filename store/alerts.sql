-- name: put_alert
-- A cooldown that is under way takes on the new length.
INSERT INTO alerts (tenant, name, target, kinds, labels, late_after, cooldown)
VALUES (:tenant, :name, :target, :kinds, :labels, :late_after, :cooldown)
ON CONFLICT (tenant, name) DO UPDATE
SET target = excluded.target, kinds = excluded.kinds, labels = excluded.labels,
    late_after = excluded.late_after, cooldown = excluded.cooldown,
    quiet_until = alerts.quiet_until - alerts.cooldown
        + excluded.cooldown * (alerts.quiet_until > now())::integer;

-- name: list_alerts
SELECT name, target, kinds, labels, late_after, cooldown FROM alerts
WHERE tenant = :tenant AND coalesce(name = :name, true) ORDER BY name;

-- name: delete_alert
WITH events AS (DELETE FROM alert_events WHERE tenant = :tenant AND alert = :name)
DELETE FROM alerts WHERE tenant = :tenant AND name = :name RETURNING true;

-- name: alerts_to_visit
SELECT tenant, name FROM alerts
WHERE 'late' = ANY (kinds) OR quiet_until <= now() AND EXISTS (
    SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name OFFSET 0);

-- name: lock_alert
SELECT name, target, kinds, labels, late_after, cooldown FROM alerts
WHERE tenant = :tenant AND name = :name FOR UPDATE SKIP LOCKED;

-- name: note_incidents
-- One row for each kind of incident and each alert that watches for it.
INSERT INTO alert_events (tenant, alert, kind, count, samples)
SELECT j.tenant, a.name, i.kind, sum(i.fires), to_json((array_agg(json_build_object(
    'jobId', i.job_id, 'name', j.name, 'type', j.task, 'error', right(i.error, 300)
)))[1 : :samples])
FROM unnest(:job_id::uuid[], :kind::text[], :error::text[], :fires::bigint[])
    AS i (job_id, kind, error, fires),
LATERAL (SELECT tenant, name, task, labels FROM jobs
         WHERE id = i.job_id AND NOT is_alert LIMIT 1) j,
LATERAL (SELECT name FROM alerts
         WHERE tenant = j.tenant AND i.kind = ANY (kinds)
           AND labels <@ coalesce(j.labels, '{}') OFFSET 0) a
GROUP BY j.tenant, a.name, i.kind;

-- name: note_late_fires
-- Each fire is looked at once: when it has been due for the alert's `late_after`.
WITH RECURSIVE checked AS (
    SELECT labels, late_until AS since, greatest(late_until, now() - late_after) AS until
    FROM alerts WHERE tenant = :tenant AND name = :name
), advanced AS (
    UPDATE alerts SET late_until = (SELECT until FROM checked)
    WHERE tenant = :tenant AND name = :name
), lanes (state, lane) AS (
    SELECT wanted, first.lane FROM unnest('{head,pending,held,leased}'::fire_state[]) AS wanted,
    LATERAL (
        SELECT lane FROM fires
        WHERE state = wanted AND lane > :tenant || ' ' AND lane < :tenant || '!'
        ORDER BY lane LIMIT 1) first
    UNION ALL
    SELECT lanes.state, following.lane FROM lanes, LATERAL (
        SELECT lane FROM fires
        WHERE state = lanes.state AND lane > lanes.lane AND lane < :tenant || '!'
        ORDER BY lane LIMIT 1) following
)
INSERT INTO alert_events (tenant, alert, kind, count, samples)
SELECT :tenant, :name, 'late', count(*), to_json((array_agg(json_build_object(
    'jobId', f.job_id, 'name', j.name, 'type', j.task, 'error', NULL
)))[1 : :samples])
FROM lanes, LATERAL (
    SELECT job_id FROM fires
    WHERE state = lanes.state AND lane = lanes.lane AND attempts = 0
      AND due_at > (SELECT since FROM checked) AND due_at <= (SELECT until FROM checked)
    OFFSET 0
) f, LATERAL (
    SELECT name, task FROM jobs
    WHERE id = f.job_id AND NOT is_alert AND (lanes.state <> 'held' OR status <> 'PAUSED')
      AND (SELECT labels FROM checked) <@ coalesce(labels, '{}')
    LIMIT 1) j
HAVING count(*) > 0;

-- name: begin_cooldown
UPDATE alerts SET quiet_until = now() + cooldown
WHERE tenant = :tenant AND name = :name AND quiet_until <= now() AND EXISTS (
    SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name OFFSET 0)
RETURNING true;

-- name: take_events
WITH taken AS (
    DELETE FROM alert_events WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM alert_events WHERE tenant = :tenant AND alert = :name
        ORDER BY id LIMIT 100000))
    RETURNING id, kind, count, samples
)
SELECT kind, sum(count)::bigint AS count,
    (array_agg(samples::text ORDER BY id))[1 : :samples] AS samples
FROM taken GROUP BY kind;
