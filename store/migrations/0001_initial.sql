-- Identifiers use the "C" collation: it is the fastest, and it does not change with the system.

CREATE TABLE tenants (
    name                  text COLLATE "C" PRIMARY KEY,
    webhook_secret        text NOT NULL,
    previous_secret       text,
    previous_secret_until timestamptz,
    tasks                 text[],  -- NULL allows every task
    max_active_jobs       integer,
    max_request_rate      integer,
    created_at            timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE api_keys (
    id         text COLLATE "C" PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    tenant     text COLLATE "C" NOT NULL REFERENCES tenants,
    read_only  boolean NOT NULL,
    note       text,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Browsers that are signed in to the dashboard, and links that sign one in.
CREATE TABLE sign_ins (
    hash       bytea PRIMARY KEY,
    key_id     text COLLATE "C" NOT NULL REFERENCES api_keys ON DELETE CASCADE,
    is_link    boolean NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

CREATE TABLE idempotency_keys (
    tenant      text COLLATE "C",
    key         text COLLATE "C",
    fingerprint bytea NOT NULL,
    answer      bytea,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (tenant, key)
);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

-- CLAIMED and RUNNING are not stored: they are read from `fires`.
CREATE TYPE job_status AS ENUM ('SCHEDULED', 'PAUSED', 'SUCCEEDED', 'FAILED', 'CANCELLED');
-- NONE marks a job without runs, so that index rows compare without NULLs.
CREATE TYPE run_status AS ENUM ('NONE', 'SUCCEEDED', 'FAILED', 'TIMED_OUT', 'CANCELLED', 'SKIPPED');

-- A job's own copy of a history row, which outlives the row's partition.
CREATE TYPE run AS (
    id               bigint,
    task             text,
    scheduled_for    timestamptz,
    started_at       timestamptz,
    finished_at      timestamptz,
    attempt          integer,
    status           text,
    occurrences      bigint,
    worker_id        text,
    result           text,
    result_truncated boolean,
    error            text,
    error_code       text
);

CREATE TABLE jobs (
    id              uuid PRIMARY KEY,  -- UUIDv7: ordered by `created_at`
    created_at      timestamptz NOT NULL,
    updated_at      timestamptz NOT NULL,
    anchor          timestamptz NOT NULL,  -- when the schedule was set
    finished_at     timestamptz,
    backoff_factor  float8 NOT NULL,
    backoff_initial interval NOT NULL,
    backoff_max     interval NOT NULL,
    timeout         interval NOT NULL,
    deadline        interval,
    status          job_status NOT NULL,
    last_status     run_status NOT NULL DEFAULT 'NONE',
    version         integer NOT NULL DEFAULT 1,
    max_retries     integer NOT NULL,
    attempts        integer NOT NULL DEFAULT 0,
    holds_name      boolean NOT NULL,
    failing         boolean NOT NULL DEFAULT false,  -- a fire failed for good, and none succeeded since
    is_alert        boolean NOT NULL,                -- delivers an alert, and so raises none
    tenant          text COLLATE "C" NOT NULL,
    task            text COLLATE "C" NOT NULL,
    overlap         text NOT NULL,
    catch_up        text NOT NULL,
    lane            text COLLATE "C" NOT NULL,
    name            text COLLATE "C",
    limit_name      text COLLATE "C",
    created_by      text NOT NULL,
    traceparent     text,
    target          text,
    method          text,
    headers         text,            -- JSON
    labels          text[],          -- key:value
    schedule        text NOT NULL,   -- JSON
    payload         bytea NOT NULL,  -- JSON, as sent
    last_run        run,
    last_failure    run
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.1);
-- Serves every mix of the status, type and lastRunStatus filters: a list merges the matching groups.
CREATE INDEX jobs_by_group ON jobs (tenant, status, task, last_status, created_at, id);
CREATE UNIQUE INDEX jobs_holding_names ON jobs (tenant, name) WHERE holds_name;
CREATE INDEX jobs_by_name ON jobs (tenant, name, id) WHERE name IS NOT NULL;
CREATE INDEX jobs_by_finish ON jobs (finished_at, id) WHERE finished_at IS NOT NULL;

CREATE TABLE job_labels (
    tenant text COLLATE "C",
    label  text COLLATE "C",
    job_id uuid,
    PRIMARY KEY (tenant, label, job_id)
);

-- Creation is not in here: the job's own row tells of it.
CREATE TABLE job_events (
    job_id uuid,
    id     bigint GENERATED ALWAYS AS IDENTITY,
    at     timestamptz NOT NULL DEFAULT now(),
    action text NOT NULL,
    key_id text NOT NULL,
    detail text,
    PRIMARY KEY (job_id, id)
);

CREATE TYPE fire_state AS ENUM (
    'head',         -- a recurring job's next occurrence, to be settled when it falls due
    'paused_head',
    'pending',      -- may be claimed once it is due
    'held',         -- waits for a resume, or for an earlier fire of its job
    'leased'        -- claimed, and running if `started_at` is set
);
CREATE TYPE fire_origin AS ENUM ('schedule', 'trigger', 'backfill', 'replay');
-- What was done to a job while this fire ran. Each value includes those before it.
CREATE TYPE fire_notice AS ENUM (
    'changed',  -- a repeated start is not granted
    'dropped',  -- it is not retried
    'aborted'   -- its executor is told to stop it
);

-- Fence tokens, which are also the ids of history rows. Uncached, or they would not only grow.
CREATE SEQUENCE fences CACHE 1;

-- Start and renew change no indexed column. A page has room for each of its rows to be claimed and
-- started, so that they need no new index entries either.
CREATE TABLE fires (
    job_id        uuid,
    scheduled_for timestamptz,
    due_at        timestamptz NOT NULL,
    missed_at     timestamptz,  -- when `catchUp` gives it up
    start_by      timestamptz,  -- when `deadline` gives it up
    fence         bigint,       -- set exactly while it is leased
    token         bigint,       -- names the executor that was granted the start
    started_at    timestamptz,
    lease_until   timestamptz,
    lease         real,         -- seconds
    state         fire_state NOT NULL,
    origin        fire_origin NOT NULL,
    notice        fire_notice,
    attempts      integer NOT NULL DEFAULT 0,  -- started so far
    remaining     bigint,       -- of a head: what is left of `count`, itself included
    losses        smallint NOT NULL DEFAULT 0,
    bucket        smallint NOT NULL,
    ignores_pause boolean NOT NULL DEFAULT false,  -- triggered while its job was paused
    lane          text COLLATE "C" NOT NULL,
    worker_id     text,
    PRIMARY KEY (job_id, scheduled_for)
) WITH (
    fillfactor = 27,
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 20000,
    autovacuum_vacuum_cost_delay = 0,
    autovacuum_analyze_threshold = 1000000,
    vacuum_truncate = false  -- truncation takes a lock that stalls every claim
);
CREATE INDEX fires_by_lane ON fires (state, lane, due_at, bucket);
CREATE INDEX fires_by_expiry ON fires (least(missed_at, start_by))
    WHERE least(missed_at, start_by) IS NOT NULL AND fence IS NULL;

CREATE TABLE job_runs (
    job_id           uuid NOT NULL,
    id               bigint NOT NULL,  -- the fence token, if the run started
    scheduled_for    timestamptz NOT NULL,
    started_at       timestamptz,
    finished_at      timestamptz NOT NULL,
    occurrences      bigint NOT NULL,
    attempt          integer NOT NULL,
    status           run_status NOT NULL,
    result_truncated boolean NOT NULL,
    tenant           text COLLATE "C" NOT NULL,
    task             text COLLATE "C" NOT NULL,
    worker_id        text,
    result           text,  -- JSON
    error            text,
    error_code       text COLLATE "C"
) PARTITION BY RANGE (finished_at);
CREATE INDEX job_runs_by_job ON job_runs (job_id, finished_at, id);
CREATE INDEX job_runs_by_task ON job_runs (tenant, task, finished_at, id);
CREATE INDEX job_runs_by_status ON job_runs (tenant, status, finished_at, id)
    WHERE status <> 'SUCCEEDED';
CREATE INDEX job_runs_by_error ON job_runs (tenant, error_code, finished_at, id)
    WHERE error_code IS NOT NULL;

CREATE TABLE dead_letters (
    fire_id       uuid PRIMARY KEY,
    job_id        uuid NOT NULL,
    scheduled_for timestamptz NOT NULL,
    failed_at     timestamptz NOT NULL DEFAULT now(),
    attempts      integer NOT NULL,
    tenant        text COLLATE "C" NOT NULL,
    task          text COLLATE "C" NOT NULL,
    error         text,
    error_code    text COLLATE "C"
);
CREATE INDEX dead_letters_by_tenant ON dead_letters (tenant, failed_at, fire_id);
CREATE INDEX dead_letters_by_job ON dead_letters (job_id);

CREATE TABLE limits (
    tenant       text COLLATE "C",
    name         text COLLATE "C",
    concurrency  integer,
    rate         integer,
    per          interval,
    -- Recent starts: `start_counts[i]` of them at `start_times[i]` or shortly before.
    start_times  timestamptz[] NOT NULL DEFAULT '{}',
    start_counts integer[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (tenant, name)
) WITH (fillfactor = 20);

CREATE TABLE alerts (
    tenant      text COLLATE "C",
    name        text COLLATE "C",
    target      text NOT NULL,
    kinds       text[] NOT NULL,
    labels      text[] NOT NULL,
    late_after  interval NOT NULL,
    cooldown    interval NOT NULL,
    late_until  timestamptz NOT NULL DEFAULT '1970-01-01Z',  -- fires due up to here were checked
    quiet_until timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
) WITH (fillfactor = 50);

-- What an alert has yet to tell. A row stands for `count` events, and names a few of their jobs.
CREATE TABLE alert_events (
    tenant  text COLLATE "C" NOT NULL,
    alert   text COLLATE "C" NOT NULL,
    id      bigint GENERATED ALWAYS AS IDENTITY,
    kind    text NOT NULL,
    count   bigint NOT NULL,
    samples json NOT NULL,
    PRIMARY KEY (tenant, alert, id)
);

-- A node's row is also its lease on its buckets, `first_bucket` to `last_bucket`.
CREATE TABLE nodes (
    id           text COLLATE "C" PRIMARY KEY,
    roles        text[] NOT NULL,
    first_bucket smallint NOT NULL,
    last_bucket  smallint NOT NULL,
    started_at   timestamptz NOT NULL DEFAULT now(),
    lease_until  timestamptz NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE executors (
    id          text COLLATE "C" PRIMARY KEY,
    tasks       text[] NOT NULL,
    concurrency integer NOT NULL,
    started_at  timestamptz NOT NULL DEFAULT now(),
    lease_until timestamptz NOT NULL
) WITH (fillfactor = 20);

-- Every task that an executor has ever offered.
CREATE TABLE tasks (name text COLLATE "C" PRIMARY KEY);

-- Work that one node does at a time.
CREATE TABLE duties (
    name        text COLLATE "C" PRIMARY KEY,
    node_id     text NOT NULL,
    lease_until timestamptz NOT NULL
);

-- What each node saw of a tenant in ten seconds.
CREATE TABLE stats (
    at        timestamptz,
    tenant    text COLLATE "C",
    node_id   text COLLATE "C",
    started   integer NOT NULL,
    succeeded integer NOT NULL,
    failed    integer NOT NULL,
    skipped   bigint NOT NULL,
    backlog   bigint NOT NULL,
    lateness  integer[] NOT NULL,  -- a histogram
    PRIMARY KEY (tenant, at, node_id)
) WITH (fillfactor = 80);
