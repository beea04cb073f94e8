-- name: put_hold
INSERT INTO holds (tenant, task) VALUES (:tenant, :task) RETURNING task, created_at;

-- name: delete_hold
DELETE FROM holds WHERE tenant = :tenant AND task = :task;

-- name: list_holds
SELECT task, created_at FROM holds WHERE tenant = :tenant ORDER BY task;

-- name: lock_held_claims
-- Waits for a start that is under way, and then leaves that fire out. Each job is locked before its
-- fire, in the order of the ids, as an edit does: so the two cannot deadlock.
SELECT j.id::text AS job_id, c.scheduled_for, c.fence FROM (
    SELECT job_id, scheduled_for, fence FROM leases
    WHERE started_at IS NULL AND split_part(lane, ' ', 1) = :tenant
      AND EXISTS (SELECT FROM holds_on(lane))
    ORDER BY job_id OFFSET 0
) c, LATERAL (
    SELECT id FROM jobs WHERE id = c.job_id FOR NO KEY UPDATE
) j, LATERAL (
    SELECT FROM fires
    WHERE job_id = j.id AND scheduled_for = c.scheduled_for AND coalesce(fence = c.fence)
      AND started_at IS NULL
    FOR UPDATE) f;
