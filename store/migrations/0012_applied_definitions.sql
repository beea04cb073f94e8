-- The definitions that have been applied under each job name. A row outlasts its jobs, or an old
-- worker would bring back one that retention or an erase has removed. So it holds only digests.
CREATE TABLE applied_definitions (
    tenant      text COLLATE "C" REFERENCES tenants ON DELETE CASCADE,
    name_digest bytea,
    asked_at    timestamptz NOT NULL,  -- for the definition that was applied last
    digests     bytea[] NOT NULL,      -- the newest first
    PRIMARY KEY (tenant, name_digest)
);
CREATE INDEX applied_definitions_by_age ON applied_definitions (tenant, asked_at);
