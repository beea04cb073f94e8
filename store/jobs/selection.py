"""Finds the jobs that a change of many is for, a step's worth at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from ...domain.models import JobStatus
from ..lists.conditions import JobFilter
from ..lists.findings import findings
from ..lists.orders import Order, Place
from ..lists.walks import Walk
from ..session import Session
from ..statements import Parameters, statements_of
from .lists import PAGE_BYTES

SQL = statements_of(__file__)

STEP = 500


class Labelled(NamedTuple):
    id: str
    status: JobStatus | None
    size: int
    has_fires: bool | None


async def labelled(
    session: Session, tenant: str, rarest: str, labels: Sequence[str], before: str
) -> tuple[list[Labelled], str | None]:
    """Some jobs with all the labels, perhaps none, and the `before` of the rest if there is one."""
    rows = await session.rows(
        SQL["labelled"],
        Labelled,
        tenant=tenant,
        label=rarest,
        labels=labels,
        before=before,
        most=STEP,
    )
    found, size = [], 0
    for row in rows:
        if row.status:
            found.append(row)
        if (size := size + row.size) >= PAGE_BYTES:
            return found, row.id
    return found, rows[-1].id if len(rows) == STEP else None


async def matching(
    session: Session,
    tenant: str,
    wanted: JobFilter,
    order: Order,
    walk: Walk,
    after: Place,
    most: int,
) -> tuple[dict[str, JobStatus], Place | None]:
    """The stored statuses of a list's next jobs, perhaps none, and its place if it goes on."""
    p = Parameters()
    step = walk(p, after, most)
    found = findings(p, tenant, wanted, order, step, after, jobs=most, room=PAGE_BYTES)
    rows = await session.fetch(
        f"""{found} SELECT place, job_id::text, status::text FROM reached
        LEFT JOIN found ON fits ORDER BY number""",
        *p.values,
    )
    place = rows[0]["place"]
    return {r["job_id"]: r["status"] for r in rows if r["job_id"]}, place and tuple(place)


async def running_among(session: Session, job_ids: Sequence[str]) -> int:
    count: int = await session.value(SQL["running_among"], job_ids=job_ids)
    return count


async def ever_named(
    session: Session, tenant: str, name: str, before: str, most: int | None = None
) -> list[str]:
    """The ids of jobs that have the name, finished or not, or had it before they were renamed."""
    return await session.column(
        SQL["ever_named"], tenant=tenant, name=name, before=before, most=most or STEP
    )
