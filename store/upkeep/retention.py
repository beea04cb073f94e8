"""Removes what has outlived its use, in steps: each is one short transaction on a few rows.

No step waits for a row lock. What is locked is passed over, and found by the next pass.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from uuid import UUID

from ..session import Session
from ..statements import Statement, statements_of

SQL = statements_of(__file__)

STEP = 1000
# Smaller, since a row with a full log is nine rows in storage.
NOTES_STEP = 200
# A step ends early once its jobs follow so many others, since each link is a row to remove.
LINKS = 20_000
EVENTS_KEPT = 100

# Gives the transaction of the next step, when it is time for one.
Steps = Callable[[], AbstractAsyncContextManager[Session]]

# The longest window of `GET /v1/stats`, and a margin for its first point.
_STATS_KEPT = timedelta(hours=25)
_DEPARTED_KEPT = timedelta(hours=1)


async def remove_finished_jobs(steps: Steps, kept: timedelta) -> None:
    """A job stays while it has a dead letter to replay, or an attempt that still runs."""
    after = {"finished_at": datetime.fromtimestamp(0, UTC), "id": UUID(int=0)}
    while True:
        async with steps() as session:
            rows = await session.records(SQL["lock_old_jobs"], **after, kept=kept, step=STEP)
            taken = rows[: 1 + bisect_left(list(accumulate(row["links"] for row in rows)), LINKS)]
            if taken:
                # A new statement, to see what was committed just before the locks were had.
                await remove_jobs(session, [row["id"] for row in taken])
        if len(taken) == len(rows) < STEP:
            return
        after = {name: taken[-1][name] for name in after}


async def remove_jobs(session: Session, job_ids: Sequence[str | UUID]) -> None:
    """Of these locked jobs, those that have neither a fire nor a dead letter."""
    await session.run(SQL["remove_jobs"], job_ids=job_ids)


async def remove_notes(steps: Steps, kept: timedelta) -> None:
    """The progress and logs of runs. Those of an attempt that still runs stay, however old."""
    await _remove(steps, SQL["remove_notes"], kept, NOTES_STEP)


async def remove_idempotency_keys(steps: Steps) -> None:
    await _remove(steps, SQL["remove_idempotency_keys"], timedelta(0))


async def remove_limit_keys(steps: Steps) -> None:
    """Those whose starts no longer count."""
    await _remove(steps, SQL["remove_limit_keys"], timedelta(0))


async def remove_dead_letters(steps: Steps, kept: timedelta) -> None:
    await _remove(steps, SQL["remove_dead_letters"], kept)


async def remove_stats(steps: Steps) -> None:
    await _remove(steps, SQL["remove_stats"], _STATS_KEPT)
    await _remove(steps, SQL["remove_lateness_periods"], _STATS_KEPT)


async def remove_departed(steps: Steps) -> None:
    """The rows of nodes and executors. One that comes back writes its row again."""
    await _remove(steps, SQL["remove_nodes"], _DEPARTED_KEPT)
    await _remove(steps, SQL["remove_executors"], _DEPARTED_KEPT)


async def _remove(steps: Steps, statement: Statement, kept: timedelta, step: int = STEP) -> None:
    removed = step
    while removed == step:
        async with steps() as session:
            removed = len(await session.records(statement, kept=kept, step=step))


async def trim_job_events(steps: Steps, kept: timedelta) -> None:
    """For jobs that are edited for ever. The latest events stay, however old they are."""
    after = UUID(int=0)
    while after is not None:
        async with steps() as session:
            after = await session.value(
                SQL["trim_job_events"], after=after, latest=EVENTS_KEPT, kept=kept, step=STEP
            )


async def fold_alert_events(steps: Steps) -> None:
    """Sums up the events that pile up during a long cooldown. The counts stay exact."""
    folded = True
    while folded:
        async with steps() as session:
            folded = await session.value(SQL["fold_alert_events"], step=STEP)
