"""Reads jobs together with the state of their fires. A page costs the same in any size of table."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record
from msgspec import Struct

from ...domain.firing.lanes import lanes_of_tenant
from ...domain.ids import creation_time, first_job_id_at
from ...domain.jobs.job import StoredJob
from ..notes.details import RunDetails
from ..session import Session
from ..statements import Parameters, statements_of
from .definitions import COLUMNS, stored_job
from .runs import StoredRun

SQL = statements_of(__file__, definition=", ".join(COLUMNS))

# A page ends early once its payloads add up to this.
PAGE_BYTES = 4 * 1024 * 1024
# A label on fewer jobs than this is the quickest way in, whatever the other filters are.
FEW_JOBS = 2000

_LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
_RUN = [name for name in StoredRun.__struct_fields__ if name not in ("tenant", "job_id")]


class Activity(NamedTuple):
    """What a job's fires are doing at the moment `now`."""

    running_attempt: int | None
    leased: bool | None
    head_at: datetime | None  # or the time of a fire that was settled early
    next_due_at: datetime | None  # of the fires that have not started
    free_due_at: datetime | None  # of those among them that are not held
    held: bool | None  # one that is due
    retrying: bool | None
    overdue: bool | None
    lane: str
    hold: str | None  # the task of one that applies, or `*`
    now: datetime


class ListedJob(Struct):
    job: StoredJob
    created_at: datetime
    updated_at: datetime
    attempts: int
    last_run: StoredRun | None
    last_failure: StoredRun | None
    activity: Activity
    last_run_details: RunDetails
    last_failure_details: RunDetails


class JobFilter(NamedTuple):
    status: str | None = None
    task: str | None = None
    last_status: str | None = None
    labels: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None
    name_prefix: str | None = None


async def read_jobs(session: Session, tenant: str, job_ids: Sequence[str]) -> list[ListedJob]:
    """In the order given. Those that do not exist, or are another tenant's, are left out."""
    rows = await session.records(
        SQL["read_jobs"], tenant=tenant, job_ids=job_ids, with_logs=len(job_ids) == 1
    )
    return [_listed(row) for row in rows]


async def list_jobs(
    session: Session, tenant: str, wanted: JobFilter, after: tuple[str, str] | None, most: int
) -> tuple[list[ListedJob], bool]:
    """A page after the job with that id and name, and whether more follow."""
    p = Parameters()
    order = "job_id DESC"
    if wanted.name_prefix is not None:
        ids, order = _by_name(p, p(tenant, "text"), wanted, after), "name, job_id"
    elif wanted.status in ("CLAIMED", "RUNNING"):
        ids = _by_lease(p, tenant, wanted, after)
    else:
        label, count = await rarest_label(session, tenant, wanted.labels)
        grouped = wanted.status or wanted.task or wanted.last_status
        if label and (count < FEW_JOBS or not grouped):
            ids = _by_label(p, p(tenant, "text"), label, wanted, after)
        else:
            ids = _by_group(p, p(tenant, "text"), wanted, after, most + 1)
    # One statement finds the page and reads it, so that each job is shown as it matched.
    read = SQL["read_jobs"].filled(
        tenant=p(tenant, "text"), job_ids="ARRAY(TABLE page)", with_logs="false"
    )
    rows = await session.fetch(
        f"""WITH found AS MATERIALIZED (
            SELECT job_id, row_number() OVER page AS place, sum(size) OVER page - size AS before
            FROM ({ids} LIMIT {p(most + 1, "integer")}) ids WINDOW page AS (ORDER BY {order})
        ), page AS MATERIALIZED (
            SELECT job_id FROM found
            WHERE place <= {p(most, "integer")} AND before < {PAGE_BYTES} ORDER BY place
        )
        SELECT *, (SELECT count(*) FROM found) AS found FROM ({read.text}) jobs""",
        *p.values,
    )
    return [_listed(row) for row in rows], bool(rows and rows[0]["found"] > len(rows))


def _listed(row: Record) -> ListedJob:
    job = stored_job(row)
    last_run, last_failure = (
        run and StoredRun(job.tenant, job.id, **{name: run[name] for name in _RUN})
        for run in (row["last_run"], row["last_failure"])
    )
    activity = Activity(*[row[name] for name in Activity._fields])
    return ListedJob(
        job,
        row["created_at"],
        row["updated_at"],
        row["attempts"],
        last_run,
        last_failure,
        activity,
        RunDetails(job.definition.name, *row["last_run_notes"] or ()),
        RunDetails(job.definition.name, *row["last_failure_notes"] or ()),
    )


async def rarest_label(
    session: Session, tenant: str, labels: Sequence[str]
) -> tuple[str | None, int]:
    """The label that the fewest jobs have, and how many, counting up to FEW_JOBS."""
    if not labels:
        return None, 0
    (row,) = await session.records(SQL["rarest_label"], tenant=tenant, labels=labels, most=FEW_JOBS)
    return row["label"], row["jobs"]


def _matches(p: Parameters, wanted: JobFilter) -> str:
    """All the filters, as a condition on `jobs` that no index can serve."""
    conditions = ["true"]
    leased = "SELECT FROM fires WHERE job_id = jobs.id AND fence IS NOT NULL {} OFFSET 0"
    if wanted.status in ("SCHEDULED", "CLAIMED", "RUNNING"):
        running = leased.format("AND started_at IS NOT NULL")
        conditions.append(
            f"""CASE WHEN status <> 'SCHEDULED' THEN ''
                WHEN NOT EXISTS ({leased.format("")}) THEN 'SCHEDULED'
                WHEN EXISTS ({running}) THEN 'RUNNING' ELSE 'CLAIMED'
            END = {p(wanted.status, "text")}"""
        )
    elif wanted.status:
        conditions.append(f"status::text = {p(wanted.status, 'text')}")
    if wanted.task:
        conditions.append(f"task = {p(wanted.task, 'text')}")
    if wanted.last_status:
        conditions.append(f"last_status::text = {p(wanted.last_status, 'text')}")
    if wanted.labels:
        conditions.append(f"labels @> {p(wanted.labels, 'text[]')}")
    if wanted.start:
        conditions.append(f"created_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        conditions.append(f"created_at < {p(wanted.end, 'timestamptz')}")
    return f"coalesce({' AND '.join(conditions)}, false)"


def _matching(p: Parameters, source: str, wanted: JobFilter) -> str:
    return f"""SELECT source.job_id, j.size FROM ({source}) source, LATERAL (
        SELECT octet_length(payload) AS size FROM jobs
        WHERE id = source.job_id AND {_matches(p, wanted)} LIMIT 1) j"""


def _by_name(p: Parameters, owner: str, wanted: JobFilter, after: tuple[str, str] | None) -> str:
    prefix = wanted.name_prefix or ""
    last_id, last_name = after or (_LAST_ID, "")
    return f"""SELECT id AS job_id, name, octet_length(payload) AS size FROM jobs
        WHERE tenant = {owner} AND name >= {p(max(prefix, last_name), "text")}
          AND name < {p(prefix + "~", "text")}
          AND coalesce((name, id) > ({p(last_name, "text")}, {p(last_id, "uuid")}))
          AND {_matches(p, wanted)}
        ORDER BY name, id"""


def _by_lease(p: Parameters, tenant: str, wanted: JobFilter, after: tuple[str, str] | None) -> str:
    low, high = lanes_of_tenant(tenant)
    source = f"""SELECT DISTINCT job_id FROM (
            SELECT job_id FROM leases
            WHERE lane > {p(low, "text")} AND lane < {p(high, "text")} OFFSET 0
        ) leased WHERE job_id < {p(after[0] if after else _LAST_ID, "uuid")} ORDER BY job_id DESC"""
    return _matching(p, source, wanted)


def _by_label(
    p: Parameters, owner: str, label: str, wanted: JobFilter, after: tuple[str, str] | None
) -> str:
    before = min(
        after[0] if after else _LAST_ID, first_job_id_at(wanted.end) if wanted.end else _LAST_ID
    )
    since = f"AND job_id >= {p(first_job_id_at(wanted.start), 'uuid')}" if wanted.start else ""
    source = f"""SELECT job_id FROM job_labels
        WHERE tenant = {owner} AND label = {p(label, "text")}
          AND job_id < {p(before, "uuid")} {since}
        ORDER BY job_id DESC OFFSET 0"""
    return _matching(p, source, wanted)


def _by_group(
    p: Parameters, owner: str, wanted: JobFilter, after: tuple[str, str] | None, most: int
) -> str:
    """Jumps through the tenant's groups in `jobs_by_group`, and merges the newest of each."""
    step = f"""SELECT status, task, last_status FROM jobs WHERE tenant = {owner} {{}}
        ORDER BY status, task, last_status LIMIT 1"""
    following = step.format("AND (status, task, last_status) > (g.status, g.task, g.last_status)")
    groups = [
        f"g.{column}::text = {p(value, 'text')}"
        for column, value in zip(("status", "task", "last_status"), wanted, strict=False)
        if value
    ]
    bounds = []
    if after:
        at = p(creation_time(after[0]), "timestamptz")
        bounds.append(f"AND (created_at, id) < ({at}, {p(after[0], 'uuid')})")
    if wanted.start:
        bounds.append(f"AND created_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        bounds.append(f"AND created_at < {p(wanted.end, 'timestamptz')}")
    rest = JobFilter(wanted.status if wanted.status == "SCHEDULED" else None, labels=wanted.labels)
    limit = p(most, "integer")
    newest = f"""WITH RECURSIVE groups AS (
            ({step.format("")}) UNION ALL SELECT n.* FROM groups g, LATERAL ({following}) n
        )
        SELECT id AS job_id FROM (SELECT * FROM groups g WHERE {" AND ".join(groups) or "true"}) g,
        LATERAL (
            SELECT id FROM jobs
            WHERE tenant = {owner} AND status = g.status AND task = g.task
              AND last_status = g.last_status {" ".join(bounds)} AND {_matches(p, rest)}
            ORDER BY created_at DESC, id DESC LIMIT {limit}) newest
        ORDER BY id DESC LIMIT {limit}"""
    return _matching(p, newest, JobFilter())
