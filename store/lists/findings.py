"""Turns one step of a walk into the jobs that match, and the place where the list goes on."""

from ..statements import Parameters
from .conditions import JobFilter, matches
from .orders import Order, Place
from .walks import Step

# What of a job can be large.
_SIZE = "octet_length(payload) + coalesce(octet_length(after), 0)"


def findings(
    p: Parameters,
    tenant: str,
    wanted: JobFilter,
    order: Order,
    step: Step,
    after: Place,
    *,
    jobs: int,
    room: int,
) -> str:
    """A WITH clause that has `found`, `page` and `reached`.

    `page` is the ids of at most `jobs`, cut short once they fill `room` bytes. `found` marks them
    as `fits`, and has each one's `number` and `status`. `reached` is one row: their `bytes`, and
    the `place` to go on from, which is NULL at the end of the list.

    A job's place is worked out from the job, not taken from the fire that led to it. So of all the
    steps that meet one of its fires, exactly one has the job.
    """
    key, sorting, most = order.key, order.sorting(), p(jobs, "integer")
    ahead = order.follows(", ".join(order.values(p, after)))
    nowhere = ", ".join(f"NULL::{kind} AS {column}" for column, kind in order.types.items())
    stop = "TABLE edge"
    if step.most:
        last = f"SELECT {key} FROM walked ORDER BY {sorting} OFFSET {p(step.most - 1, 'integer')}"
        stop = f"({last}) UNION ALL TABLE edge LIMIT 1"
    place = f"ROW({key.replace('job_id', 'job_id::text')})"
    return f"""WITH edge AS MATERIALIZED ({step.edge or f"SELECT {nowhere} LIMIT 0"}),
        walked AS MATERIALIZED ({step.candidates}),
        stop AS MATERIALIZED ({stop}),
        matched AS (
            SELECT {key}, size, status FROM (
                SELECT candidate.job_id, own.*, job.size, job.status
                FROM (SELECT DISTINCT job_id FROM walked ORDER BY job_id DESC) candidate, LATERAL (
                    SELECT id, name, status, {_SIZE} AS size FROM jobs
                    WHERE id = candidate.job_id AND coalesce(tenant = {p(tenant, "text")})
                      AND {matches(p, wanted)} LIMIT 1
                ) job, LATERAL ({order.key_of_job}) own) placed
            WHERE {ahead} AND NOT coalesce({order.follows("TABLE stop")}, false)
            ORDER BY {sorting} LIMIT {most} + 1
        ), found AS MATERIALIZED (
            SELECT *, row_number() OVER list AS number,
                row_number() OVER list <= {most}
                    AND sum(size) OVER list - size < {p(room, "integer")} AS fits
            FROM matched WINDOW list AS (ORDER BY {sorting})
        ), page AS MATERIALIZED (
            SELECT job_id FROM found WHERE fits ORDER BY number
        ), reached AS MATERIALIZED (
            SELECT coalesce(sum(size) FILTER (WHERE fits), 0) AS bytes, CASE WHEN bool_or(NOT fits)
                THEN (SELECT {place} FROM found WHERE fits ORDER BY number DESC LIMIT 1)
                ELSE (SELECT {place} FROM stop) END AS place
            FROM found)"""
