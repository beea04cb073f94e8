"""Finds the jobs that a change of many is for, a step's worth at a time and newest first."""

from collections.abc import Sequence
from typing import NamedTuple

from ...domain.models import JobStatus
from ..session import Session
from ..statements import statements_of
from .lists import PAGE_BYTES

SQL = statements_of(__file__)

STEP = 500
# Where a walk begins.
NEWEST = "ffffffff-ffff-ffff-ffff-ffffffffffff"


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


async def ever_named(session: Session, tenant: str, name: str, before: str) -> list[str]:
    """The ids of jobs that have the name, finished or not, or had it before they were renamed."""
    return await session.column(
        SQL["ever_named"], tenant=tenant, name=name, before=before, most=STEP
    )
