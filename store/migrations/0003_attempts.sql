ALTER TABLE fires
    -- Attempts that their own executor's stop cut short. They are neither failures nor losses.
    ADD COLUMN excused integer NOT NULL DEFAULT 0,
    -- Attempts whose worker could not take the payload.
    ADD COLUMN misfits smallint NOT NULL DEFAULT 0;

-- Whether a running attempt should have stopped by now. An abort dates from the job's last change,
-- and reaches the executor with a renewal of the lease.
CREATE FUNCTION is_overdue(
    started_at timestamptz, timeout interval, notice fire_notice, changed_at timestamptz, lease real
) RETURNS boolean STABLE RETURN coalesce(
    started_at + timeout + interval '1s' < now()
    OR notice = 'aborted' AND changed_at + (1 + lease / 3) * interval '1s' < now(), false);
