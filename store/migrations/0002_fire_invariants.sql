-- What holds of a fire in each state. docs/architecture.md has the states and their transitions.
--
-- NOT VALID checks every write from now on, and skips only the scan of the rows that exist. They
-- were written by the same rules, and nothing could fire until the scan had ended.
ALTER TABLE fires
    ADD CONSTRAINT leased_exactly_when_fenced
        CHECK ((state = 'leased') = (fence IS NOT NULL)) NOT VALID,
    ADD CONSTRAINT lease_has_an_end
        CHECK (fence IS NULL OR lease IS NOT NULL AND lease_until IS NOT NULL) NOT VALID,
    ADD CONSTRAINT running_is_a_leased_attempt
        CHECK (started_at IS NULL OR fence IS NOT NULL AND attempts > 0) NOT VALID,
    ADD CONSTRAINT running_exactly_when_granted
        CHECK (num_nulls(started_at, token, worker_id) IN (0, 3)) NOT VALID,
    ADD CONSTRAINT head_is_an_untried_occurrence
        CHECK (CASE WHEN state IN ('head', 'paused_head') THEN origin = 'schedule' AND attempts = 0
                    ELSE remaining IS NULL END) NOT VALID,
    ADD CONSTRAINT losses_are_attempts
        CHECK (losses <= attempts) NOT VALID,
    ADD CONSTRAINT only_a_trigger_ignores_a_pause
        CHECK (NOT ignores_pause OR origin = 'trigger') NOT VALID;
