-- Nodes of 0.1.0 cannot work on this schema. One that was frozen meanwhile fails to renew its lease.
DELETE FROM nodes;
ALTER TABLE nodes ADD COLUMN schema_version integer NOT NULL;

ALTER TABLE jobs
    ADD COLUMN priority integer NOT NULL DEFAULT 0,
    ADD COLUMN limit_key text COLLATE "C";

-- A lane's key is `tenant task host limit`, and goes on with `priority kind key` if any of those is
-- set. The kind is `alert`, `large` or `huge`.
WITH marked AS (
    UPDATE jobs SET lane = lane || ' 0 ' || CASE
        WHEN is_alert THEN 'alert' WHEN octet_length(payload) > 65536 THEN 'huge' ELSE 'large'
    END || ' '
    WHERE finished_at IS NULL AND (is_alert OR octet_length(payload) > 8192)
    RETURNING id, lane
)
UPDATE fires SET lane = marked.lane FROM marked WHERE job_id = marked.id AND fence IS NULL;

ALTER TABLE fires
    -- False only if the job's `overlap` is `allow`, which spares an entry in `fires_by_turn`.
    ADD COLUMN may_take_turns boolean NOT NULL DEFAULT true,
    -- An attempt has ended. No index may name `attempts`, which a start changes.
    ADD COLUMN retried boolean NOT NULL DEFAULT false;
DROP INDEX fires_by_lane;
UPDATE fires SET retried = true WHERE attempts > (started_at IS NOT NULL)::integer;

-- 0 unless the fire is held. Held fires that are alike in this go in the order of their times.
CREATE FUNCTION held_group(state fire_state, ignores_pause boolean, retried boolean)
RETURNS integer IMMUTABLE
RETURN CASE state WHEN 'held' THEN 1 + ignores_pause::integer + 2 * retried::integer ELSE 0 END;

-- The first two have the same rows. Their conditions differ in wording, so that a statement's own
-- wording leaves the planner only one of them. `uuid_send` does the same against the primary key.
CREATE INDEX fires_by_lane ON fires (state, lane, due_at, bucket) WHERE state <> 'leased';
CREATE INDEX fires_by_time ON fires (state, due_at, lane, bucket) WHERE fence IS NULL;
CREATE INDEX fires_by_fence ON fires (fence) WHERE state = 'leased';
CREATE INDEX fires_by_turn
    ON fires (uuid_send(job_id), held_group(state, ignores_pause, retried), due_at, scheduled_for)
    WHERE may_take_turns;

-- Each lease has a fence from `floor` on, or one of the `older`. Going by this, a scan of the leases
-- steps over no more than a few seconds' dead rows, even while a backup keeps them from vacuum.
CREATE TABLE lease_marks (
    id    boolean PRIMARY KEY CHECK (id),
    floor bigint NOT NULL,
    older bigint[] NOT NULL
) WITH (fillfactor = 10);
INSERT INTO lease_marks VALUES (true, 0, '{}');

CREATE VIEW leases AS
SELECT f.* FROM (
    SELECT floor, 9223372036854775807 FROM lease_marks WHERE id
    UNION ALL
    SELECT fence, fence FROM lease_marks, unnest(older) AS fence WHERE id
) AS marked (low, high), LATERAL (
    SELECT job_id, scheduled_for, due_at, start_by, fence, started_at, lease_until, lease, notice,
        attempts, bucket, lane, worker_id
    FROM fires WHERE state = 'leased' AND fence BETWEEN low AND high OFFSET 0) f;

CREATE TABLE holds (
    tenant     text COLLATE "C",
    task       text COLLATE "C",  -- `*` for all
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, task)
);

-- Functions that give rows are written into the statement that calls them, and so cost no call.
CREATE FUNCTION holds_on(lane text) RETURNS TABLE (task text) STABLE BEGIN ATOMIC
    SELECT task FROM holds
    WHERE (SELECT true FROM holds ORDER BY tenant LIMIT 1)
      AND tenant = split_part(lane, ' ', 1) AND task IN ('*', split_part(lane, ' ', 2))
      AND split_part(lane, ' ', 6) <> 'alert'
    OFFSET 0;
END;

ALTER TABLE limits
    ADD COLUMN key_concurrency integer,
    ADD COLUMN key_rate integer,
    ADD COLUMN key_per interval;

-- The recent starts of each key of a limit, in the form in which `limits` has those of all keys.
CREATE TABLE limit_keys (
    tenant       text COLLATE "C",
    name         text COLLATE "C",
    key          text COLLATE "C",  -- as a lane has it
    start_times  timestamptz[] NOT NULL,
    start_counts integer[] NOT NULL,
    expires_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant, name, key)
) WITH (fillfactor = 50);
CREATE INDEX limit_keys_by_expiry ON limit_keys (expires_at);

-- How many more starts a rate allows now, and when the first of them stops counting. Here and below,
-- the test with ANY only spares the reading of a log that has nothing recent.
CREATE FUNCTION rate_left(rate integer, per interval, times timestamptz[], counts integer[])
RETURNS TABLE (starts integer, opens_at timestamptz) STABLE BEGIN ATOMIC
    SELECT (rate - coalesce(sum(count), 0))::integer, coalesce(min(at), statement_timestamp()) + per
    FROM unnest(times, counts) AS log (at, count)
    WHERE statement_timestamp() - per < ANY (times) AND at + per > statement_timestamp();
END;

-- A log of starts with `added` more at `moment`. Starts within one fiftieth of `per` become one
-- entry at the latest time, which bounds the log and errs only on the side of waiting.
CREATE FUNCTION with_starts(
    per interval, times timestamptz[], counts integer[], moment timestamptz, added integer
) RETURNS TABLE (start_times timestamptz[], start_counts integer[]) STABLE BEGIN ATOMIC
    SELECT ARRAY[moment], ARRAY[added] WHERE NOT moment - per < ANY (times)
    UNION ALL
    SELECT array_agg(at), array_agg(count) FROM (
        SELECT max(at) AS at, sum(count)::integer AS count
        FROM unnest(times || moment, counts || added) AS log (at, count) WHERE at + per > moment
        GROUP BY floor(date_part('epoch', at) * 50 / date_part('epoch', per))) merged
    HAVING moment - per < ANY (times);
END;

-- What a lane's limit allows, before attempts that run are subtracted. NULL where it sets no bound.
CREATE FUNCTION limit_on(lane text) RETURNS TABLE (
    concurrency integer, starts integer, opens_at timestamptz,
    key_concurrency integer, key_starts integer, key_opens_at timestamptz
) STABLE BEGIN ATOMIC
    SELECT l.concurrency, whole.starts, whole.opens_at, l.key_concurrency, own.starts, own.opens_at
    FROM (
        SELECT * FROM limits
        WHERE tenant = split_part(lane, ' ', 1) AND name = split_part(lane, ' ', 4) LIMIT 1
    ) l LEFT JOIN LATERAL (
        SELECT start_times, start_counts FROM limit_keys
        WHERE l.key_rate IS NOT NULL
          AND tenant = l.tenant AND name = l.name AND key = split_part(lane, ' ', 7) LIMIT 1
    ) k ON true,
    rate_left(l.rate, l.per, l.start_times, l.start_counts) whole,
    rate_left(l.key_rate, l.key_per, k.start_times, k.start_counts) own;
END;

-- The last count of the due fires. It has rows only while they are too many to count for a request.
CREATE TABLE backlogs (
    tenant      text COLLATE "C",
    task        text COLLATE "C",
    due         bigint NOT NULL,
    ready       bigint NOT NULL,
    oldest      timestamptz NOT NULL,
    valid_until timestamptz NOT NULL,
    PRIMARY KEY (tenant, task)
) WITH (fillfactor = 30);
