-- `matches` is the condition on `causes` that a filter makes.

-- name: total
SELECT coalesce(sum(letters), 0)::bigint AS letters, coalesce(count(*) = :most, false) AS is_cut,
    statement_timestamp() AS at
FROM (SELECT letters FROM causes WHERE :matches ORDER BY letters DESC LIMIT :most) counted;

-- name: largest
-- A cause that has several rows stands where its largest does.
SELECT c.cause::text, c.letters AS rank, own.letters, oldest.failed_at AS first_at, newest.fire_id
FROM (
    SELECT cause, letters FROM causes
    WHERE :matches AND (letters, uuid_send(cause)) < (:rank, uuid_send(:after::uuid))
    ORDER BY letters DESC, uuid_send(cause) DESC OFFSET 0
) c, LATERAL (
    SELECT sum(letters)::bigint AS letters, max(letters) AS rank FROM causes WHERE cause = c.cause
) own, LATERAL (
    SELECT failed_at FROM dead_letters WHERE cause = c.cause ORDER BY failed_at LIMIT 1
) oldest, LATERAL (
    SELECT fire_id::text FROM dead_letters d WHERE cause = c.cause
    ORDER BY failed_at DESC, d.fire_id DESC LIMIT 1
) newest
WHERE own.rank = c.letters LIMIT :most;
