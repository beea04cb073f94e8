"""Counts endings off the jobs that wait for them, and gives those their fires or their skips.

The transaction that ends a job only notes the ending, however many follow it. So it costs the same
for any job, and jobs that end on several nodes never wait for their common follower.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...domain.firing.following import Countdown, Ended, Follower, Link
from ...domain.firing.turns import takes_turns
from ..fires.record import record_unborn
from ..fires.waiting import add_fires, gate
from ..session import Session
from ..statements import column, listed, statements_of

SQL = statements_of(__file__)


class Step(NamedTuple):
    unfinished: list[str]  # the tenants that may have more endings
    is_stuck: bool  # all that is left is for followers that are locked


class _Behind(Follower, gc=False):
    predecessors: list[str]


async def tenants_with_endings(session: Session) -> list[str]:
    return await session.column(SQL["tenants_with_endings"])


async def pass_on_endings(session: Session, tenants: Sequence[str], most: int) -> Step:
    """Counts up to `most` links, evenly for the tenants, and as many again behind skipped jobs."""
    share = max(1, most // len(tenants))
    rows = await session.records(SQL["lock_behind_endings"], tenants=tenants, share=share)
    if rows:
        endings = {row["job_id"]: Ended(row["status"], row["at"]) for row in rows}
        countdown = Countdown(endings, rows[0]["now"])
        await _count(session, countdown, [Link(row["job_id"], row["follower_id"]) for row in rows])
        if skipped := countdown.passing_it_on():
            below = await session.rows(SQL["lock_descendants"], Link, job_ids=skipped, most=most)
            await _count(session, countdown, below)
        await _store(session, countdown)
    left = await session.records(SQL["clear_endings"], tenants=tenants, share=share)
    return Step([row["tenant"] for row in left], not rows and all(row["stuck"] for row in left))


async def _count(session: Session, countdown: Countdown, links: Sequence[Link]) -> None:
    behind = await session.rows(SQL["read_links"], _Behind, **_listed(links))
    countdown.count((job_id, follower) for follower in behind for job_id in follower.predecessors)


def _listed(links: Collection[Link]) -> dict[str, str]:
    return {name: listed(column(links, name)) for name in Link._fields}


async def _store(session: Session, countdown: Countdown) -> None:
    followers = countdown.followers.values()
    await session.run(
        SQL["store_counts"],
        **_listed(countdown.counted),
        followers=column(followers, "job_id"),
        lanes=column(followers, "lane"),
        awaited=column(followers, "awaited"),
        worst=column(followers, "worst"),
        culprits=column(followers, "culprit"),
        times=column(followers, "not_before"),
    )
    free = [follower for follower in followers if not follower.awaited]
    await add_fires(session, [follower.fire() for follower in free if follower.runs])
    await record_unborn(session, [(f.lane, f.skip()) for f in free if not f.runs])
    await gate(session, [f.job_id for f in free if f.has_fires and takes_turns(f.overlap)])
