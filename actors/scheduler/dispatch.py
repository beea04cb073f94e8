"""Publishes claimed fires, and sets aside those that no NATS message can hold."""

from collections.abc import Sequence

from ...bus.queues import Queues
from ...domain.wire import Fire
from ...store.database import Database
from ...store.fires.claim import REST, set_aside


async def dispatch(
    db: Database, queues: Queues, task: str, fires: Sequence[Fire], pack: int
) -> None:
    if too_large := await queues.publish(task, fires, pack):
        why = (
            f"a job is too large for the NATS server's `max_payload` of {queues.max_payload:,}"
            " bytes: raise that, or make the job's payload smaller"
        )
        queues.troubles.report("too_large", why, lasts=REST * 1.25)
        async with db.transaction() as session:
            await set_aside(session, [(fire, why) for fire in too_large])
