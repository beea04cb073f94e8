-- name: write_notes
-- A note's log ends at its `log_bytes`. It continues the stored log if the two meet or overlap, and
-- otherwise replaces it. A log that gains nothing keeps its storage.
WITH accepted AS MATERIALIZED (
    SELECT n.* FROM unnest(
        :job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[], :serial::bigint[],
        :fraction::float8[], :message::text[], :log::bytea[], :log_bytes::bigint[]
    ) AS n (job_id, scheduled_for, fence, serial, fraction, message, log, log_bytes), LATERAL (
        SELECT FROM fires
        WHERE job_id = n.job_id AND scheduled_for = n.scheduled_for AND fence = n.fence
          AND started_at IS NOT NULL
        FOR UPDATE SKIP LOCKED) f
), written AS (
    INSERT INTO run_notes AS kept (job_id, run_id, noted_at, serial, log_bytes, fraction, message, log)
    SELECT job_id, fence, statement_timestamp(), serial, log_bytes, fraction, message, log
    FROM accepted
    ON CONFLICT (job_id, run_id) DO UPDATE SET noted_at = excluded.noted_at,
        serial = excluded.serial, fraction = excluded.fraction, message = excluded.message,
        log_bytes = excluded.log_bytes,
        log = CASE
            WHEN excluded.log_bytes <= kept.log_bytes THEN kept.log
            WHEN excluded.log_bytes - length(excluded.log) > kept.log_bytes THEN excluded.log
            ELSE (
                SELECT substr(kept.log || substr(excluded.log, length(excluded.log) - gained + 1),
                              length(kept.log) + gained - :most_bytes::integer + 1)
                FROM CAST(excluded.log_bytes - kept.log_bytes AS integer) AS gained)
        END
    WHERE excluded.serial >= kept.serial
)
SELECT fence FROM accepted;
