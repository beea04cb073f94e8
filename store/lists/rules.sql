-- name: limits
SELECT name, concurrency, rate, per, key_concurrency, key_rate, key_per FROM limits
WHERE tenant = :tenant AND name BETWEEN :first AND :last AND strpos(lower(name), lower(:part)) > 0
ORDER BY name LIMIT :most;

-- name: stems
-- What comes before the limit in the tenant's lanes: `tenant task host `.
WITH RECURSIVE found (state, stem) AS (
    SELECT wanted, NULL::text COLLATE "C" FROM unnest('{pending,head}'::fire_state[]) AS wanted
    UNION ALL
    SELECT found.state, substring(following.lane FROM '^[^ ]* [^ ]* [^ ]*') FROM found, LATERAL (
        SELECT lane FROM fires
        WHERE state <> 'leased' AND state = found.state
          AND lane > coalesce(found.stem || '!', :low) AND lane < :high
        ORDER BY lane LIMIT 1) following
)
SELECT state::text, stem || ' ' AS stem FROM found WHERE stem IS NOT NULL LIMIT :most;

-- name: uses
-- For each limit by key, or under the key '' if it has no caps for keys. A due fire has the reason
-- that its job is shown with. `served` are the tasks that have a live executor.
WITH leased AS MATERIALIZED (
    SELECT split_part(lane, ' ', 4) AS name, lane, count(started_at) AS running,
        count(*) - count(started_at) AS claimed
    FROM leases WHERE lane > :low AND lane < :high AND split_part(lane, ' ', 4) = ANY (:names)
    GROUP BY lane
), stems AS MATERIALIZED (
    SELECT state::fire_state, stem COLLATE "C", CASE
        WHEN EXISTS (SELECT FROM holds_on(stem)) THEN 'hold'
        WHEN split_part(stem, ' ', 2) <> ALL (:served) THEN 'worker' END AS reason
    FROM unnest(:states::text[], :stems::text[]) AS s (state, stem)
)
SELECT wanted.name, keys.* FROM unnest(:names::text[], :keyed::boolean[]) AS wanted (name, keyed),
LATERAL (
    SELECT key, running::bigint, due::bigint, held::bigint, unserved::bigint, coalesce(least(
        concurrency - all_leased, starts - all_claimed,
        key_concurrency - running - claimed, key_starts - claimed) <= 0, false) AS is_full,
        keys > :keys OR all_due >= :fires AS is_cut, all_running::bigint
    FROM (
        SELECT *, count(*) OVER () AS keys, sum(due) OVER () AS all_due,
            sum(running) OVER () AS all_running, sum(claimed) OVER () AS all_claimed,
            sum(running + claimed) OVER () AS all_leased
        FROM (
            SELECT CASE WHEN keyed THEN split_part(lane, ' ', 7) ELSE '' END AS key, min(lane) AS lane,
                sum(running) AS running, sum(claimed) AS claimed, sum(due) AS due,
                coalesce(sum(due) FILTER (WHERE reason = 'hold'), 0) AS held,
                coalesce(sum(due) FILTER (WHERE reason = 'worker'), 0) AS unserved
            FROM (
                SELECT lane, running, claimed, 0 AS due, NULL AS reason FROM leased
                WHERE name = wanted.name
                UNION ALL
                (SELECT f.lane, 0, 0, 1, reason FROM stems, LATERAL (
                    SELECT lane FROM fires
                    WHERE state <> 'leased' AND state = stems.state AND due_at <= now()
                      AND lane >= stem || wanted.name AND lane < stem || wanted.name || '!'
                    OFFSET 0) f
                LIMIT :fires)) parts
            GROUP BY 1) by_key
        ORDER BY due DESC, running DESC, key LIMIT :keys) busiest
    LEFT JOIN LATERAL limit_on(lane) ON true) keys;

-- name: alerts
SELECT name, target, kinds, labels, late_after, cooldown, quiet_until,
    EXISTS (SELECT FROM alert_events e WHERE e.tenant = a.tenant AND e.alert = a.name OFFSET 0)
FROM (
    SELECT * FROM alerts
    WHERE tenant = :tenant AND name BETWEEN :first AND :last
      AND strpos(lower(name), lower(:part)) > 0
    ORDER BY name LIMIT :most) a;

-- name: holds
SELECT task, created_at FROM holds WHERE tenant = :tenant AND task >= :first
ORDER BY task LIMIT :most;
