-- A fine histogram: the ranges that have any starts, and how many. A row that has one leaves the
-- coarse histogram in `lateness` empty.
ALTER TABLE stats ADD COLUMN positions smallint[], ADD COLUMN counts integer[];

-- The same over six minutes, so that a day has few histograms to add up.
CREATE TABLE lateness_periods (
    at        timestamptz,
    tenant    text COLLATE "C",
    node_id   text COLLATE "C",
    positions smallint[] NOT NULL,
    counts    integer[] NOT NULL,
    PRIMARY KEY (tenant, at, node_id)
) WITH (fillfactor = 70);

ALTER TABLE backlogs ADD COLUMN oldest_free timestamptz, ADD COLUMN limits text;
