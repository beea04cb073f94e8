"""Reads and aborts single fires that have not ended. Their job is known to be the caller's."""

from datetime import datetime

from ...domain.firing.endings import cancelled
from ...domain.firing.fires import ExistingFire
from ...domain.firing.lanes import lanes_of_tenant
from ...domain.firing.stories import OpenFire
from ...domain.models import DeadLetter
from ...domain.wire import Claim
from ..fires.claim import unclaim
from ..fires.record import record
from ..session import Session
from ..statements import statements_of

_FIRE = """job_id::text, scheduled_for, due_at, lane, state::text, origin::text, attempts, fence,
    started_at, coalesce(notice >= 'dropped', false) AS dropped,
    coalesce(notice = 'aborted', false) AS aborted"""

SQL = statements_of(__file__, fire=_FIRE)


def is_fire(fire_id: str) -> str:
    """SQL for whether a row's fire has the id that this SQL gives, by the first 48 bits.

    It follows `fire_id_of`, which whoever finds a row uses to make sure.
    """
    name = "job_id::text || ':' || (extract(epoch FROM scheduled_for) * 1000000)::bigint"
    return f"substr(sha256(convert_to({name}, 'UTF8')), 1, 6) = substr(uuid_send({fire_id}), 1, 6)"


async def foremost_fires(session: Session, job_id: str, most: int) -> list[OpenFire]:
    return await session.rows(SQL["foremost_fires"], OpenFire, job_id=job_id, most=most)


async def coming_fires(session: Session, job_id: str) -> list[ExistingFire]:
    return await session.rows(SQL["coming_fires"], ExistingFire, job_id=job_id)


async def first_retry(session: Session, job_id: str) -> OpenFire | None:
    return next(iter(await session.rows(SQL["first_retry"], OpenFire, job_id=job_id)), None)


async def fire_at(session: Session, job_id: str, scheduled_for: datetime) -> OpenFire | None:
    fires = await session.rows(SQL["fire_at"], OpenFire, job_id=job_id, scheduled_for=scheduled_for)
    return next(iter(fires), None)


async def lock_fire(session: Session, job_id: str, scheduled_for: datetime) -> OpenFire | None:
    """Of a locked job."""
    found = await session.rows(
        SQL["lock_fire"], OpenFire, job_id=job_id, scheduled_for=scheduled_for
    )
    return next(iter(found), None)


async def abort_fire(session: Session, fire: OpenFire, now: datetime) -> None:
    """Has a locked fire's attempt stopped, or ends the fire if none runs. It is not retried."""
    job_id, at = fire.job_id, fire.scheduled_for
    if fire.started_at:
        await session.run(SQL["abort_attempt"], job_id=job_id, scheduled_for=at, now=now)
        return
    if fire.fence is not None:
        await unclaim(session, [Claim(job_id, at, fire.fence)])
    await record(session, [cancelled(job_id, at, "the fire was given up on request")])


async def time_of_fire(session: Session, job_id: str, fire_id: str) -> datetime | None:
    statement = SQL["time_of_fire"].filled(is_it=is_fire(":fire_id"))
    at: datetime | None = await session.value(statement, job_id=job_id, fire_id=fire_id)
    return at


async def letter_of_fire(session: Session, job_id: str, fire_id: str) -> DeadLetter | None:
    letters = await session.rows(SQL["letter_of_fire"], DeadLetter, job_id=job_id, fire_id=fire_id)
    return next(iter(letters), None)


async def running_under_limit(session: Session, tenant: str, name: str) -> int:
    """Unlike `use_of_limits`, it reads none of the fires that wait."""
    low, high = lanes_of_tenant(tenant)
    return int(await session.value(SQL["running_under_limit"], low=low, high=high, name=name))


async def due_in_lane(session: Session, lane: str, most: int) -> int:
    return int(await session.value(SQL["due_in_lane"], lane=lane, most=most))
