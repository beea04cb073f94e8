-- A run's progress and the end of its log, while it runs and afterwards. Most runs have no row.
CREATE TABLE run_notes (
    job_id    uuid,
    run_id    bigint,                -- the fence
    noted_at  timestamptz NOT NULL,  -- once the run has ended: when it did
    serial    bigint NOT NULL,       -- of the latest note, so that a delayed one changes nothing
    log_bytes bigint NOT NULL,       -- all that was logged, of which `log` is the end
    fraction  float8,
    message   text,
    log       bytea NOT NULL,        -- UTF-8, which may begin inside a character
    PRIMARY KEY (job_id, run_id)
);
CREATE INDEX run_notes_by_time ON run_notes (noted_at);
