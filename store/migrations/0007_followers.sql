ALTER TABLE jobs
    ADD COLUMN after text,  -- JSON
    -- Others wait for its first ending, which therefore goes into `endings`.
    ADD COLUMN followed boolean NOT NULL DEFAULT false,
    -- Set when a finished job gets another fire. Until then its status tells.
    ADD COLUMN first_ending job_status,
    -- The latest attempt ended otherwise than in a success, be it by a snooze.
    ADD COLUMN left_undone boolean NOT NULL DEFAULT false;

CREATE FUNCTION is_skip_by_after(run run) RETURNS boolean IMMUTABLE
RETURN coalesce(run.status = 'SKIPPED' AND run.error_code = 'after', false);

-- A job has a row here exactly while it waits for others. It gets its fire when the row goes.
CREATE TABLE followers (
    tenant     text COLLATE "C",
    job_id     uuid,
    not_before timestamptz NOT NULL,  -- its own time, or the latest ending so far
    awaited    integer NOT NULL,      -- its rows of `follows` that wait
    worst      job_status NOT NULL DEFAULT 'SUCCEEDED',  -- of the endings so far
    culprit    uuid,                  -- the first job that ended so, unless that is a success
    condition  text NOT NULL CHECK (condition IN ('succeeded', 'failed', 'finished')),
    PRIMARY KEY (tenant, job_id)
) WITH (fillfactor = 70);

-- A row changes only under its follower's lock, and goes with its follower.
CREATE TABLE follows (
    follower_id uuid,
    job_id      uuid,
    waits       boolean DEFAULT true,
    PRIMARY KEY (follower_id, waits, job_id)
);
-- `uuid_send` leaves a statement only one of the two indexes.
CREATE INDEX follows_by_job ON follows (uuid_send(job_id), waits);

-- Endings that followers have yet to count. They outlive their job, which may be erased meanwhile.
CREATE TABLE endings (
    tenant text COLLATE "C",
    id     bigint GENERATED ALWAYS AS IDENTITY,
    job_id uuid NOT NULL,
    at     timestamptz NOT NULL,
    status job_status NOT NULL,
    PRIMARY KEY (tenant, id)
);
