"""Reads jobs together with the state of their fires. A page costs the same in any size of table."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record

from ...domain.firing.lanes import lanes_of_tenant
from ...domain.ids import creation_time, first_job_id_at
from ..database import Parameters, Session
from .stored import JOB_COLUMNS

# A page ends early once its payloads add up to this.
PAGE_BYTES = 16 * 1024 * 1024
# A label on fewer jobs than this is the quickest way in, whatever the other filters are.
FEW_JOBS = 2000

_LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"

_VIEW = f"{JOB_COLUMNS}, created_at, updated_at, attempts, last_run, last_failure"
_ACTIVITY = """LATERAL (
    SELECT max(attempts) FILTER (WHERE started_at IS NOT NULL) AS running_attempt,
        bool_or(state = 'leased') AS leased,
        min(scheduled_for) FILTER (WHERE state = 'head') AS head_at,
        min(due_at) FILTER (WHERE started_at IS NULL) AS next_due_at,
        min(due_at) FILTER (WHERE state IN ('head', 'pending', 'leased') AND started_at IS NULL)
            AS free_due_at,
        bool_or(state = 'held' AND due_at <= now()) AS held,
        bool_or(attempts > 0 AND started_at IS NULL) AS retrying,
        now()
    FROM fires WHERE job_id = page.job_id) activity"""


class JobFilter(NamedTuple):
    status: str | None = None
    task: str | None = None
    last_status: str | None = None
    labels: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None
    name_prefix: str | None = None


async def read_jobs(session: Session, tenant: str, job_ids: Sequence[str]) -> list[Record]:
    """In the order given. Those that do not exist, or are another tenant's, are left out."""
    return await session.fetch(
        f"""SELECT j.*, activity.* FROM unnest($2::uuid[]) AS page (job_id), LATERAL (
            SELECT {_VIEW} FROM jobs WHERE id = page.job_id AND coalesce(tenant = $1) LIMIT 1
        ) j, {_ACTIVITY}""",
        tenant,
        job_ids,
    )


async def list_jobs(
    session: Session, tenant: str, wanted: JobFilter, after: tuple[str, str] | None, most: int
) -> tuple[list[Record], bool]:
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
    rows = await session.fetch(
        f"""SELECT j.*, activity.*, page.following FROM (
            SELECT *, lead(true) OVER page AS following, sum(size) OVER page - size AS bytes_before
            FROM ({ids} LIMIT {p(most + 1, "integer")}) ids WINDOW page AS (ORDER BY {order})
            ORDER BY {order} LIMIT {p(most, "integer")}
        ) page, LATERAL (SELECT {_VIEW} FROM jobs WHERE id = page.job_id LIMIT 1) j, {_ACTIVITY}
        WHERE page.bytes_before < {PAGE_BYTES}""",
        *p.values,
    )
    return rows, bool(rows and rows[-1]["following"])


async def rarest_label(
    session: Session, tenant: str, labels: Sequence[str]
) -> tuple[str | None, int]:
    """The label that the fewest jobs have, and how many, counting up to FEW_JOBS."""
    if not labels:
        return None, 0
    row = await session.fetchrow(
        f"""SELECT wanted, (SELECT count(*) FROM (
            SELECT FROM job_labels WHERE tenant = $1 AND label = wanted LIMIT {FEW_JOBS}) some_jobs)
        FROM unnest($2::text[]) AS wanted ORDER BY 2 LIMIT 1""",
        tenant,
        labels,
    )
    assert row is not None
    return row[0], row[1]


async def labelled_ids(
    session: Session, tenant: str, label: str, after: str | None, most: int
) -> list[str]:
    rows = await session.fetch(
        """SELECT job_id::text FROM job_labels WHERE tenant = $1 AND label = $2 AND job_id < $3
        ORDER BY job_labels.job_id DESC LIMIT $4""",
        *(tenant, label, after or _LAST_ID, most),
    )
    return [job_id for (job_id,) in rows]


async def matching_ids(
    session: Session, job_ids: Sequence[str], labels: Sequence[str], *, finished_too: bool
) -> list[str]:
    rows = await session.fetch(
        """SELECT id::text FROM jobs WHERE id = ANY ($1::uuid[]) AND labels @> $2 AND (
            finished_at IS NULL
            OR $3 AND EXISTS (SELECT FROM fires WHERE job_id = jobs.id OFFSET 0))""",
        *(job_ids, labels, finished_too),
    )
    return [job_id for (job_id,) in rows]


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
            SELECT job_id FROM fires
            WHERE state = 'leased' AND lane > {p(low, "text")} AND lane < {p(high, "text")} OFFSET 0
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


async def list_events(session: Session, job_id: str, before: int | None, most: int) -> list[Record]:
    """Newest first. The job's creation is event 0."""
    return await session.fetch(
        """SELECT * FROM (
            (SELECT id, action, key_id, at, detail FROM job_events
             WHERE job_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3)
            UNION ALL
            SELECT 0, 'created', created_by, created_at, NULL FROM jobs WHERE id = $1 AND 0 < $2
        ) events ORDER BY id DESC LIMIT $3""",
        *(job_id, (1 << 62) if before is None else before, most),
    )
