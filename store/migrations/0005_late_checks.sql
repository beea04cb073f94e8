-- When the alerts last looked for late fires. They share it, so that an idle one is never written.
CREATE TABLE late_checks (
    id         boolean PRIMARY KEY CHECK (id),
    checked_at timestamptz NOT NULL
) WITH (fillfactor = 10);
INSERT INTO late_checks VALUES (true, now());

-- An alert has seen the fires due up to `checked_at - late_lag`. One that is new, that does not
-- watch for late fires, or whose `late_after` has grown stands still at `late_until` instead.
-- Only the alerter writes these two, so a request never races with it.
ALTER TABLE alerts
    ALTER COLUMN late_until DROP NOT NULL,
    ADD COLUMN late_lag interval,
    ADD CONSTRAINT follows_or_stands_still CHECK (num_nulls(late_until, late_lag) = 1);
