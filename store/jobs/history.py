"""Reads runs: finished ones from `job_runs`, and running ones from `fires`."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ..session import Session, rows_as
from ..statements import Parameters, statements_of
from .lists import FEW_JOBS, rarest_label
from .runs import RunningRun, StoredRun

SQL = statements_of(__file__)

RUN_COLUMNS = """tenant, job_id::text, id, task, scheduled_for, started_at, finished_at, attempt,
    status::text, occurrences, worker_id, result, result_truncated, error, error_code"""


class RunFilter(NamedTuple):
    job_id: str | None = None
    status: str | None = None
    task: str | None = None
    error_code: str | None = None
    labels: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None


def has_labels(p: Parameters, job_id: str, labels: Sequence[str]) -> str:
    return f"(SELECT labels @> {p(labels, 'text[]')} FROM jobs WHERE jobs.id = {job_id})"


async def list_running(
    session: Session, tenant: str, wanted: RunFilter, before: int | None, most: int
) -> list[StoredRun]:
    """By falling fence."""
    p = Parameters()
    if wanted.job_id:
        table, source = "fires", f"job_id = {p(wanted.job_id, 'uuid')}"
    else:
        low, high = lanes_of_tenant(tenant)
        table, source = "leases", f"lane > {p(low, 'text')} AND lane < {p(high, 'text')}"
    conditions = [source, "started_at IS NOT NULL"]
    if before is not None:
        conditions.append(f"fence < {p(before, 'bigint')}")
    if wanted.task:
        conditions.append(f"split_part(lane, ' ', 2) = {p(wanted.task, 'text')}")
    if wanted.labels:
        conditions.append(has_labels(p, "fires.job_id", wanted.labels))
    rows = await session.fetch(
        f"""SELECT job_id::text, fence AS id, split_part(lane, ' ', 2) AS task, scheduled_for,
            started_at, attempts AS attempt, worker_id, (
                SELECT is_overdue(started_at, timeout, notice, updated_at, lease)
                FROM jobs WHERE jobs.id = fires.job_id) AS overdue
        FROM {table} fires WHERE {" AND ".join(conditions)}
        ORDER BY fence DESC LIMIT {p(most, "integer")}""",
        *p.values,
    )
    return [RunningRun(tenant=tenant, finished_at=None, status="RUNNING", **row) for row in rows]


async def list_finished(
    session: Session, tenant: str, wanted: RunFilter, before: tuple[datetime, int] | None, most: int
) -> list[StoredRun]:
    """Newest first. Each way in reads one index, and takes the newest runs of each of its keys."""
    p = Parameters()
    label, jobs = await rarest_label(session, tenant, wanted.labels)
    if wanted.job_id:
        keys, key = f"(SELECT {p(wanted.job_id, 'uuid')})", "job_id = keys.key"
    elif label and jobs < FEW_JOBS:
        keys = f"""(SELECT job_id FROM job_labels
            WHERE tenant = {p(tenant, "text")} AND label = {p(label, "text")})"""
        key = "job_id = keys.key"
    else:
        keys, key = _keys_of_tenant(p, p(tenant, "text"), wanted)

    bounds = [key]
    if before:
        at = p(before[0], "timestamptz")
        bounds.append(
            f"finished_at <= {at} AND (finished_at, id) < ({at}, {p(before[1], 'bigint')})"
        )
    if wanted.start:
        bounds.append(f"finished_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        bounds.append(f"finished_at < {p(wanted.end, 'timestamptz')}")
    # Partitions that lie ahead are empty, and this spares looking into them.
    bounds.append("finished_at < now() + interval '1 hour'")
    for column in ("status", "task", "error_code"):
        if value := getattr(wanted, column):
            bounds.append(f"coalesce({column}::text = {p(value, 'text')})")
    if wanted.labels:
        bounds.append(has_labels(p, "r.job_id", wanted.labels))
    newest = f"ORDER BY finished_at DESC, id DESC LIMIT {p(most, 'integer')}"
    rows = await session.fetch(
        f"""SELECT {RUN_COLUMNS} FROM {keys} keys (key),
            LATERAL (SELECT * FROM job_runs r WHERE {" AND ".join(bounds)} {newest}) runs
        {newest}""",
        *p.values,
    )
    return rows_as(StoredRun, rows)


def _keys_of_tenant(p: Parameters, tenant: str, wanted: RunFilter) -> tuple[str, str]:
    if wanted.error_code:
        keys, key = f"(SELECT {p(wanted.error_code, 'text')})", "error_code = keys.key"
    elif wanted.status and wanted.status != "SUCCEEDED":
        keys = f"(SELECT {p(wanted.status, 'text::run_status')})"
        key = "status = keys.key AND status <> 'SUCCEEDED'"
    elif wanted.task:
        keys, key = f"(SELECT {p(wanted.task, 'text')})", "task = keys.key"
    else:
        keys, key = f"({tasks_with_runs(tenant)})", "task = keys.key"
    return keys, f"tenant = {tenant} AND {key}"


def tasks_with_runs(tenant: str) -> str:
    """A query. `tenant` is SQL."""
    step = f"SELECT task FROM job_runs WHERE tenant = {tenant} {{}} ORDER BY task LIMIT 1"
    return f"""WITH RECURSIVE found AS (
        ({step.format("")}) UNION ALL
        SELECT n.task FROM found, LATERAL ({step.format("AND task > found.task")}) n
    ) SELECT task FROM found"""


async def succeeded_among(
    session: Session, job_id: str, times: Sequence[datetime]
) -> set[datetime]:
    """Which of a job's occurrences, given in order, history shows to have succeeded."""
    if not times:
        return set()
    found = await session.column(
        SQL["succeeded_between"], job_id=job_id, first=times[0], last=times[-1]
    )
    return set(found) & set(times)
