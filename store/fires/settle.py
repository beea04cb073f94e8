"""Settles the heads of recurring jobs: one transaction swaps a head for fires and a successor."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import get_args

from ...domain.firing.endings import Ending, skipped
from ...domain.firing.fires import NewFire
from ...domain.firing.heads import DueHead, OtherFires, depends_on_other_fires, set_aside, succeed
from ...domain.firing.turns import takes_turns
from ...domain.models import CatchUp
from ...domain.problems import Invalid, quoted
from ...domain.timing.calendars import Calendar, calendar_of
from ..alerts import Incident, note_incidents
from ..jobs.definitions import read_schedule
from ..session import Session
from ..statements import statements_of
from .lanes import between
from .record import record_unborn
from .waiting import add_fires, gate, remove_fires

SQL = statements_of(__file__)
log = logging.getLogger(__name__)

_FIRES_AT_ONCE = 5000
_CATCH_UP = get_args(CatchUp)
_NO_OTHERS = OtherFires()


async def settle_lanes(
    session: Session, wanted: Mapping[str, int], since: Mapping[str, datetime], buckets: range
) -> list[DueHead]:
    """Settles up to so many due heads in each lane, and says which."""
    heads = await session.rows(
        SQL["lock_due_heads"],
        DueHead,
        lanes=list(wanted),
        since=[since[lane] for lane in wanted],
        most=list(wanted.values()),
        **between(buckets),
    )
    await _settle(session, heads)
    return heads


async def settle_jobs(session: Session, job_ids: Collection[str]) -> None:
    """Settles the due heads of locked jobs, so that a change leaves the past as it was.

    What was settled early becomes a head again, since it is not past yet.
    """
    if job_ids:
        for early in await session.records(SQL["unsettle"], job_ids=list(job_ids)):
            session.news.hint(early["lane"], early["due_at"], head=True)
        heads = await session.rows(SQL["lock_heads_of"], DueHead, job_ids=list(job_ids))
        await _settle(session, heads)


async def is_crowded(session: Session, at: datetime, buckets: range, crowd: int) -> bool:
    """Whether so many heads fall due at that instant."""
    return bool(await session.value(SQL["is_crowded"], at=at, crowd=crowd, **between(buckets)))


async def settle_early(
    session: Session, at: datetime, buckets: range, place: tuple[str, int], most: int
) -> tuple[str, int] | None:
    """Settles heads that will fall due at `at`, from a lane and bucket on. Says where to go on.

    It leaves those whose outcome depends on what happens until then, and a job's last.
    """
    lane, bucket = place
    statement, values = SQL["lock_coming_heads"], between(buckets)
    heads = await session.rows(
        statement, DueHead, at=at, lane=lane, bucket=bucket, most=most, **values
    )
    if not heads:
        return None
    others = await _other_fires(session, [h.job_id for h in heads if depends_on_other_fires(h)])
    settled: list[DueHead] = []
    added: list[NewFire] = []
    for head in heads:
        with suppress(Exception):  # a bad row is reported when it falls due
            its_others = others.get(head.job_id, _NO_OTHERS)
            skips, fires, successor = succeed(head, _calendar(head), its_others, 1)
            if fires and successor and not (skips or takes_turns(head.overlap)):
                settled.append(head)
                added += *fires, successor
    await remove_fires(session, settled)
    await add_fires(session, added)
    last = heads[-1]
    return last.lane, last.bucket + (not settled)


async def _settle(session: Session, heads: Sequence[DueHead]) -> None:
    if not heads:
        return
    others = await _other_fires(session, [h.job_id for h in heads if depends_on_other_fires(h)])
    added: list[NewFire] = []
    endings: list[tuple[str, Ending]] = []
    serial, unreadable = [], []
    share = max(1, _FIRES_AT_ONCE // len(heads))
    for head in heads:
        try:
            its_others = others.get(head.job_id, _NO_OTHERS)
            skips, fires, successor = succeed(head, _calendar(head), its_others, share)
        except Exception as error:  # one bad row must not stop the others
            unreadable.append((head, f"its stored schedule cannot be read: {error!s:.500}"))
            added.append(set_aside(head))
            session.tally(head.lane).unreadable += 1
            continue
        if fires and takes_turns(head.overlap):
            serial.append(head.job_id)
        for skip in skips:
            endings.append((head.lane, skipped(head.job_id, skip)))
        added += fires
        if successor:
            added.append(successor)
    await remove_fires(session, heads)
    await add_fires(session, added)
    await record_unborn(session, endings)
    await gate(session, serial)
    if unreadable:
        await _report(session, unreadable)


def _calendar(head: DueHead) -> Calendar:
    if head.catch_up not in _CATCH_UP:
        raise Invalid(f"`catchUp` {quoted(head.catch_up)} is not a known value")
    return calendar_of(read_schedule(head.schedule), head.anchor, head.job_id)


async def _report(session: Session, unreadable: Sequence[tuple[DueHead, str]]) -> None:
    head, why = unreadable[0]
    more = f" (and {len(unreadable) - 1:,} more)" if len(unreadable) > 1 else ""
    log.error("job %s%s is left as it is, and does not fire: %s", head.job_id, more, why)
    # A head that is set aside never looks overdue, so alerts are told of it here, once.
    fresh = [(head, why) for head, why in unreadable if head.due_at == head.scheduled_for]
    await note_incidents(session, [Incident(head.job_id, "late", why) for head, why in fresh])


async def _other_fires(session: Session, job_ids: list[str]) -> dict[str, OtherFires]:
    if not job_ids:
        return {}
    rows = await session.records(SQL["other_fires"], job_ids=job_ids)
    return {row["job_id"]: OtherFires(row["waiting"], row["busy"]) for row in rows}
