"""Deals with claims that led nowhere, leases that ran out, and fires that are given up."""

from collections.abc import Collection
from typing import NamedTuple

from ...domain.firing.endings import skipped
from ...domain.firing.settling import Skip, SkipReason
from ...domain.wire import Outcome, Report
from ..session import Session
from ..statements import statements_of
from .claim import CLAIM_LEASE, LONGEST_CLAIM_LEASE, Claimed, unclaim
from .finish import finish
from .lanes import between
from .record import record

SQL = statements_of(__file__)

_STALLED_LEASE = CLAIM_LEASE * 4
# Just beyond the stream's window for duplicates, within which a repeat would be dropped.
_SHORT_GAP = 5.5


class Trouble(NamedTuple):
    """What there is in any bucket."""

    claims: bool | None  # that are to be revisited now
    stalled: bool | None  # claims that were published three times
    leases: bool | None  # that ran out


class _Stalled(Claimed, gc=False):
    hopeless: bool


async def find_trouble(session: Session, live_tasks: Collection[str]) -> Trouble:
    tasks = list(live_tasks)
    return await session.row(SQL["find_trouble"], Trouble, live_tasks=tasks, stalled=_STALLED_LEASE)


async def any_expired(session: Session) -> bool:
    return bool(await session.value(SQL["any_expired"]))


async def hurry_claims(session: Session, buckets: range) -> None:
    """Has claims revisited now, whose gaps have grown long during an outage."""
    await session.run(SQL["hurry_claims"], lease=CLAIM_LEASE, **between(buckets))


async def shorten_gaps(session: Session, buckets: range, tasks: list[str]) -> None:
    """Has these tasks' claims revisited soon, however long their gaps have grown."""
    await session.run(SQL["shorten_gaps"], tasks=tasks, gap=_SHORT_GAP, **between(buckets))


async def revisit_claims(
    session: Session, buckets: range, live_tasks: Collection[str], most: int
) -> list[Claimed]:
    """Deals with claims that have not started in time, and gives those to publish again.

    They keep their fence: a new one would void the message that waits in a slow queue.
    """
    stalled = await session.rows(
        SQL["revisit_claims"],
        _Stalled,
        live_tasks=list(live_tasks),
        longest_lease=LONGEST_CLAIM_LEASE,
        most=most,
        **between(buckets),
    )
    await unclaim(session, [claim for claim in stalled if claim.hopeless])
    return [claim for claim in stalled if not claim.hopeless]


async def unpulled_tasks(session: Session, buckets: range) -> list[str]:
    """Those with a claim that was published three times, though an executor has a free slot."""
    rows = await session.records(SQL["unpulled_tasks"], lease=_STALLED_LEASE, **between(buckets))
    return [row["task"] for row in rows]


async def end_lost(session: Session, healthy_for: float, most: int) -> int:
    """Ends attempts whose lease ran out, provided that it could have been renewed all along."""
    reports = []
    for row in await session.records(SQL["lock_lost"], healthy_for=healthy_for, most=most):
        error = f"the lease ran out: {row['worker_id']} died or was cut off"
        outcome = Outcome("TIMED_OUT", error=error, error_code="executor_lost", lost=True)
        reports.append(Report(row["job_id"], row["scheduled_for"], row["fence"], outcome))
    return len(await finish(session, reports))


async def skip_expired(session: Session, buckets: range, most: int) -> int:
    """Skips waiting fires that `deadline` or `catchUp` has given up."""
    endings = []
    for row in await session.records(SQL["lock_expired"], most=most, **between(buckets)):
        reason: SkipReason = "deadline" if row["past_deadline"] else "missed"
        at = row["scheduled_for"]
        endings.append(skipped(row["job_id"], Skip(reason, at, at)))
    return len(await record(session, endings))
