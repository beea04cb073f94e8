-- A statement that finds fires by job never names `state` as a plain condition. If it did, stale
-- statistics could send the planner through `fires_by_lane`, once for each row of a batch.

-- name: add_fires
-- An array of one element stands for a value that all share, and an empty `due_at` for
-- `scheduled_for`.
INSERT INTO fires (job_id, scheduled_for, due_at, lane, bucket, state, origin,
                   start_by, missed_at, remaining, ignores_pause, may_take_turns)
SELECT job_id, scheduled_for, coalesce(due_at, scheduled_for), coalesce(lane, (:lane::text[])[1]),
    bucket, coalesce(state, (:state::text[])[1])::fire_state,
    coalesce(origin, (:origin::text[])[1])::fire_origin,
    start_by, missed_at, remaining, coalesce(ignores_pause, (:ignores_pause::boolean[])[1]),
    coalesce(may_take_turns, (:may_take_turns::boolean[])[1])
FROM unnest(
    :job_id::uuid[], :scheduled_for::timestamptz[], :due_at::timestamptz[], :lane::text[],
    :bucket::smallint[], :state::text[], :origin::text[], :start_by::timestamptz[],
    :missed_at::timestamptz[], :remaining::bigint[], :ignores_pause::boolean[],
    :may_take_turns::boolean[]
) AS f (job_id, scheduled_for, due_at, lane, bucket, state, origin,
        start_by, missed_at, remaining, ignores_pause, may_take_turns);

-- name: remove_fires
DELETE FROM fires WHERE ctid = ANY (ARRAY(
    SELECT f.ctid
    FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[]) AS k (job_id, scheduled_for),
    LATERAL (
        SELECT ctid FROM fires WHERE job_id = k.job_id AND scheduled_for = k.scheduled_for
        LIMIT 1) f));

-- name: fires_of
SELECT job_id::text, scheduled_for, due_at, lane, state::text, origin::text, attempts, remaining
FROM fires WHERE job_id = ANY (:job_ids::uuid[]) ORDER BY fires.job_id, scheduled_for;

-- name: is_busy
SELECT true FROM fires WHERE job_id = :job_id AND attempts > 0 LIMIT 1;

-- name: lock_contenders
-- Gives the earliest fire of each group. A claim does not take the job's lock, so it is waited for
-- here. Held fires cannot be claimed, and need no lock of their own. Of a job that takes turns, only
-- the first of each held group can go, so the others are not read.
SELECT f.state::text, f.ignores_pause, f.untried, f.due_at, f.scheduled_for,
    job.id::text AS job_id, j.paused, j.overlap, f.lane, f.size, f.superseded
FROM unnest(:job_ids::uuid[]) AS job (id),
LATERAL (SELECT status = 'PAUSED' AS paused, overlap FROM jobs WHERE id = job.id LIMIT 1) j,
LATERAL (
    SELECT DISTINCT ON (state, ignores_pause, untried)
        *, count(*) OVER (PARTITION BY state, ignores_pause, untried) AS size,
        coalesce(bool_or(notice >= 'dropped') OVER (), false) AS superseded
    FROM (
        SELECT * FROM (
            SELECT state, ignores_pause, attempts = 0, due_at, scheduled_for, lane, notice
            FROM fires WHERE j.overlap = 'allow' AND job_id = job.id AND coalesce(state <> 'held')
            FOR UPDATE) locked
        UNION ALL
        SELECT state, ignores_pause, attempts = 0, due_at, scheduled_for, lane, notice
        FROM fires WHERE j.overlap = 'allow' AND job_id = job.id AND coalesce(state = 'held')
        UNION ALL
        SELECT * FROM (
            SELECT state, ignores_pause, attempts = 0, due_at, scheduled_for, lane, notice
            FROM fires
            WHERE j.overlap <> 'allow' AND may_take_turns AND uuid_send(job_id) = uuid_send(job.id)
              AND held_group(state, ignores_pause, retried) = 0
            FOR UPDATE) locked
        UNION ALL
        SELECT first.* FROM generate_series(1, 4) AS wanted, LATERAL (
            SELECT state, ignores_pause, attempts = 0, due_at, scheduled_for, lane, notice
            FROM fires
            WHERE j.overlap <> 'allow' AND may_take_turns AND uuid_send(job_id) = uuid_send(job.id)
              AND held_group(state, ignores_pause, retried) = wanted
            ORDER BY due_at, scheduled_for LIMIT 1) first
    ) own (state, ignores_pause, untried, due_at, scheduled_for, lane, notice)
    ORDER BY state, ignores_pause, untried, due_at, scheduled_for
) f;

-- name: set_states
UPDATE fires SET state = f.wanted
FROM unnest(
    :job_id::uuid[], :state::text[]::fire_state[], :ignores_pause::boolean[], :untried::boolean[],
    :scheduled_for::timestamptz[], :earliest::text[]::fire_state[], :rest::text[]::fire_state[]
) AS g (job_id, state, ignores_pause, untried, scheduled_for, earliest, rest),
LATERAL (
    SELECT ctid, CASE WHEN scheduled_for = g.scheduled_for THEN g.earliest ELSE g.rest END AS wanted
    FROM fires
    WHERE job_id = g.job_id
      AND scheduled_for >= CASE g.rest WHEN g.state THEN g.scheduled_for ELSE '-infinity' END
      AND scheduled_for <= CASE g.rest WHEN g.state THEN g.scheduled_for ELSE 'infinity' END
      AND coalesce(state = g.state) AND ignores_pause = g.ignores_pause
      AND (attempts = 0) = g.untried
    OFFSET 0) f
WHERE fires.ctid = f.ctid AND f.wanted <> g.state;
