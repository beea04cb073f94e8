"""Reads jobs together with the state of their fires. A page costs the same in any size of table."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record
from msgspec import Struct

from ...domain.jobs.job import StoredJob
from ..lists.conditions import JobFilter
from ..lists.findings import findings
from ..lists.orders import Order, Place
from ..lists.walks import walk_for
from ..notes.details import RunDetails
from ..session import Session
from ..statements import Parameters, statements_of
from .definitions import COLUMNS, stored_job
from .runs import StoredRun

SQL = statements_of(__file__, definition=", ".join(COLUMNS))

# A page ends early once its payloads add up to this.
PAGE_BYTES = 4 * 1024 * 1024
# Or once it has been looked for this long, in steps of so many candidates at most.
PAGE_SECONDS = 0.06
MOST_CANDIDATES = 1000
# A label on fewer jobs than this is the quickest way in, whatever the other filters are.
FEW_JOBS = 2000

_OF_ANY_TENANT = SQL["read_jobs"].filled(tenant="tenant", with_logs="true")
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
    last_attempt_failed: bool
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


async def read_jobs(session: Session, tenant: str, job_ids: Sequence[str]) -> list[ListedJob]:
    """In the order given. Those that do not exist, or are another tenant's, are left out."""
    rows = await session.records(
        SQL["read_jobs"], tenant=tenant, job_ids=job_ids, with_logs=len(job_ids) == 1
    )
    return [_listed(row) for row in rows]


async def read_jobs_of_any_tenant(session: Session, job_ids: Sequence[str]) -> list[ListedJob]:
    """Whoever shows one checks its tenant."""
    return [_listed(row) for row in await session.records(_OF_ANY_TENANT, job_ids=job_ids)]


async def list_jobs(
    session: Session, tenant: str, wanted: JobFilter, order: Order, after: Place | None, most: int
) -> tuple[list[ListedJob], Place | None]:
    """A page, and the place that it reached unless that is the end. It may be short, or empty."""
    deadline = time.monotonic() + PAGE_SECONDS
    label, _ = await rarest_label(session, tenant, wanted.labels)
    walk = await walk_for(session, tenant, wanted, order, label)
    page: dict[str, ListedJob] = {}  # a job whose place changes between steps is found twice
    place, room, candidates = after or order.start, PAGE_BYTES, most + 1
    while True:
        p = Parameters()
        step, left = walk(p, place, candidates), most - len(page)
        found = findings(p, tenant, wanted, order, step, place, jobs=left, room=room)
        # One statement finds the jobs and reads them, so that each is shown as it matched.
        read = SQL["read_jobs"].filled(
            tenant=p(tenant, "text"), job_ids="ARRAY(TABLE page)", with_logs="false"
        )
        rows = await session.fetch(
            f"{found} SELECT * FROM reached LEFT JOIN ({read.text}) jobs ON true", *p.values
        )
        page |= {row["id"]: _listed(row) for row in rows if row["id"]}
        if rows[0]["place"] is None:
            return list(page.values()), None
        place, room = tuple(rows[0]["place"]), room - rows[0]["bytes"]
        if len(page) == most or room <= 0 or time.monotonic() >= deadline:
            return list(page.values()), place
        candidates = min(8 * candidates, MOST_CANDIDATES)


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
