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

-- name: begin_late_check
SELECT checked_at, greatest(checked_at, now()) AS now,
    set_config('statement_timeout', :milliseconds::integer::text, true)
FROM late_checks WHERE id AND EXISTS (SELECT FROM alerts WHERE 'late' = ANY (kinds))
FOR UPDATE SKIP LOCKED;

-- name: note_late_fires
-- An alert looks at each fire once: when it has been due for the alert's `late_after`. The fires of
-- all those windows are read together, and then meet the alerts of their tenant. A job that is being
-- erased is locked, and so is counted but not named.
WITH windows AS NOT MATERIALIZED (
    SELECT tenant, name, labels, late_after, late_lag, since,
        CASE WHEN 'late' = ANY (kinds) AND since <= :now::timestamptz - late_after
             THEN tstzrange(since, :now - late_after, '(]') END AS span
    FROM alerts, LATERAL (SELECT coalesce(late_until, :checked_at::timestamptz - late_lag) AS since) s
), checked AS (
    UPDATE late_checks SET checked_at = :now WHERE id
), changed AS MATERIALIZED (
    SELECT tenant, name, CASE WHEN span IS NULL THEN since END AS late_until, lag
    FROM windows, LATERAL (SELECT CASE WHEN span IS NOT NULL THEN late_after END AS lag) l
    WHERE late_lag IS DISTINCT FROM lag
), moved AS (
    UPDATE alerts SET late_until = changed.late_until, late_lag = changed.lag FROM changed
    WHERE alerts.tenant = changed.tenant AND alerts.name = changed.name
), watched AS MATERIALIZED (
    SELECT range_agg(span) AS spans FROM (SELECT DISTINCT span FROM windows) w
), unstarted AS (
    SELECT split_part(lane, ' ', 1) AS tenant, array_agg(job_id) AS job_ids,
        array_agg(due_at) AS due_ats, array_agg(is_held) AS are_held
    FROM (
        SELECT f.*, wanted = 'held' AS is_held
        FROM watched, unnest(spans) AS span, unnest('{head,pending,held}'::fire_state[]) AS wanted,
        LATERAL (
            SELECT lane, job_id, due_at FROM fires
            WHERE fence IS NULL AND state = wanted AND attempts = 0
              AND due_at > lower(span) AND due_at <= upper(span) OFFSET 0) f
        UNION ALL
        SELECT lane, job_id, due_at, false FROM leases
        WHERE attempts = 0 AND due_at <@ (SELECT spans FROM watched)
    ) f GROUP BY 1
), late AS (
    SELECT unstarted.tenant, j.labels, array_agg(job_id) AS job_ids, array_agg(due_at) AS due_ats
    FROM unstarted,
    LATERAL (SELECT range_agg(span) AS spans FROM windows WHERE tenant = unstarted.tenant) own,
    LATERAL (
        SELECT * FROM unnest(job_ids, due_ats, are_held) AS f (job_id, due_at, is_held)
        WHERE due_at <@ own.spans OFFSET 0) f,
    LATERAL (
        SELECT coalesce(labels, '{}') AS labels FROM jobs
        WHERE id = f.job_id AND NOT is_alert AND NOT (is_held AND status = 'PAUSED') LIMIT 1) j
    GROUP BY 1, 2
), told AS (
    SELECT late.tenant, a.name, count(*), (array_agg(job_id))[1 : :samples] AS job_ids
    FROM late,
    LATERAL (SELECT name, span FROM windows
             WHERE tenant = late.tenant AND labels <@ late.labels OFFSET 0) a,
    LATERAL (SELECT job_id FROM unnest(job_ids, due_ats) AS f (job_id, due_at)
             WHERE due_at <@ a.span OFFSET 0) f
    GROUP BY 1, 2
)
INSERT INTO alert_events (tenant, alert, kind, count, samples)
SELECT tenant, name, 'late', count, (
    SELECT coalesce(json_agg(
        json_build_object('jobId', job_id, 'name', j.name, 'type', task, 'error', NULL)), '[]')
    FROM unnest(job_ids) AS job_id, LATERAL (
        SELECT name, task FROM jobs WHERE id = job_id FOR KEY SHARE SKIP LOCKED) j)
FROM told;

-- name: alerts_with_news
SELECT tenant, name FROM alerts
WHERE (SELECT true FROM alert_events ORDER BY tenant LIMIT 1) AND quiet_until <= now() AND EXISTS (
    SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name OFFSET 0);

-- name: begin_cooldowns
UPDATE alerts SET quiet_until = now() + cooldown
WHERE ctid = ANY (ARRAY(
    SELECT a.ctid FROM unnest(:tenant::text[], :name::text[]) AS wanted (tenant, name), LATERAL (
        SELECT ctid FROM alerts
        WHERE tenant = wanted.tenant AND name = wanted.name AND quiet_until <= now()
        FOR UPDATE SKIP LOCKED) a))
RETURNING tenant, name, target;

-- name: take_events
WITH taken AS (
    DELETE FROM alert_events WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM unnest(:tenant::text[], :name::text[]) AS wanted (tenant, name), LATERAL (
            SELECT ctid FROM alert_events WHERE tenant = wanted.tenant AND alert = wanted.name
            ORDER BY id LIMIT 100000) e))
    RETURNING *
)
SELECT tenant, alert, kind, sum(count)::bigint AS count,
    (array_agg(samples::text ORDER BY id))[1 : :samples] AS samples
FROM taken GROUP BY tenant, alert, kind;

-- name: note_mentions
INSERT INTO alert_mentions (job_id, message_id)
SELECT unnest(job_ids_in(encode(payload, 'escape'))), id FROM jobs
WHERE id = ANY (:message_ids::uuid[]);
