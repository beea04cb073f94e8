"""The dashboard's lists of jobs, whose pages may take several requests to fill."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.jobs.search import JobSearch
from ....domain.models import Job
from ....store.database import Database
from ....store.jobs.lists import ListedJob, list_jobs
from ....store.limits import LimitKey, existing_limits
from ....store.lists.orders import BY_FIRST_FIRE
from ..filters import job_cursor, job_ids_of, job_place, searched
from ..views import job_views


class Hit(NamedTuple):
    job: Job
    due_at: datetime | None  # of its first fire that has not started, which `nextRunAt` may not be


class Hits(NamedTuple):
    items: Sequence[Hit] = ()
    reached: str | None = None  # a cursor, unless the list has ended
    unfinished: bool = False  # the page has room, and more remains to be searched


class Searches:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership

    async def jobs(
        self, call: Call, search: JobSearch, found: Sequence[str], due_from: datetime | None = None
    ) -> Hits:
        """`found` are the ids that earlier requests have found for this page, up to the cursor.

        With `due_from`, jobs go by their first fires that have not started, from that time on.
        """
        tenant, roster, most = call.caller.tenant, self._membership.roster, search.limit
        wanted, order = searched(call, search, roster)
        start = None
        if due_from:
            order, start = BY_FIRST_FIRE, (due_from, *BY_FIRST_FIRE.start[1:])
        after, kept = job_place(order, search.cursor) or start, job_ids_of(found)[:most]
        rows: list[ListedJob] = []
        reached = None
        async with self._db.session() as session:
            if kept:
                among = wanted._replace(ids=kept)
                rows, reached = await list_jobs(session, tenant, among, order, start, most)
            # Large payloads can fill a page too.
            is_full = reached is not None or len(rows) == most
            if is_full:
                reached = reached or after
            else:
                more, reached = await list_jobs(
                    session, tenant, wanted, order, after, most - len(rows)
                )
                rows = list({row.job.id: row for row in rows + more}.values())
            views = await job_views(session, rows, roster)
        hits = [
            Hit(
                job,
                job.next_run_at
                and min(job.next_run_at, row.activity.next_due_at or job.next_run_at),
            )
            for job, row in zip(views, rows, strict=True)
            if search.waiting in (None, job.waiting is not None)
        ]
        if reached is None:
            return Hits(hits)
        return Hits(hits, job_cursor(order, reached), not is_full and len(rows) < most)

    async def has_limit(self, call: Call, name: str) -> bool:
        async with self._db.session() as session:
            return bool(await existing_limits(session, [LimitKey(call.caller.tenant, name)]))
