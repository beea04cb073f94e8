"""Removes what is held of locked jobs, but for their own rows.

Each function does a bounded amount of work, and says whether that was all of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...domain.text.alert_message import message_without
from ...domain.wire import Claim, Release
from ..fires.edit import cancel_jobs, recall
from ..fires.start import release
from ..fires.waiting import gate
from ..jobs.stored import lock_jobs
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

STEP = 2000
# For the rows that are rewritten, which takes longer than removing them.
REWRITE_STEP = 200


class Doomed(NamedTuple):
    id: str
    task: str
    version: int
    finished: bool


async def lock_to_erase(
    session: Session, tenant: str, job_ids: Sequence[str], labels: Sequence[str]
) -> list[Doomed]:
    """Those that are the tenant's and have the labels. It waits in the order of their ids."""
    return await session.rows(
        SQL["lock_to_erase"], Doomed, tenant=tenant, job_ids=sorted(job_ids), labels=labels
    )


async def erase_fires(session: Session, tenant: str, jobs: Sequence[Doomed], now: datetime) -> bool:
    """Cancels the unfinished. An attempt is stopped when the renewal of its lease is refused."""
    if unfinished := [job.id for job in jobs if not job.finished]:
        # A cancel ends all of a job's fires at once, and a backfill or a replay can make many.
        if len(await session.records(SQL["shed_fires"], job_ids=unfinished, step=STEP)) == STEP:
            return False
        await cancel_jobs(session, await lock_jobs(session, tenant, unfinished), now, abort=True)
    for lane, fence in await session.records(SQL["erase_fires"], job_ids=[j.id for j in jobs]):
        if fence is not None:
            session.news.count_leased(lane, -1)
    return True


async def erase_history(session: Session, job_ids: Sequence[str]) -> bool:
    """Runs with their notes, dead letters, events, and the links to what they followed."""
    return bool(await session.value(SQL["erase_history"], job_ids=job_ids, step=STEP) < STEP)


async def erase_from_alerts(session: Session, tenant: str, job_ids: Sequence[str]) -> bool:
    """Events and messages keep their counts, and what they say of other jobs."""
    if not await session.value(SQL["is_in_alerts"], job_ids=job_ids):
        return True
    await session.run(SQL["lock_alerts"], tenant=tenant)
    events = await session.records(SQL["erase_samples"], job_ids=job_ids, step=REWRITE_STEP)
    mentions = await session.column(SQL["take_mentions"], job_ids=job_ids, step=REWRITE_STEP)
    if messages := await lock_jobs(session, tenant, mentions):
        erased, message_ids = set(job_ids), [message.id for message in messages]
        payloads = [message_without(message.definition.payload, erased) for message in messages]
        await session.run(SQL["rewrite_messages"], job_ids=message_ids, payloads=payloads)
        await _send_anew(session, message_ids)
    return max(len(events), len(mentions)) < REWRITE_STEP


async def _send_anew(session: Session, message_ids: list[str]) -> None:
    """Takes back the attempts that have the old text, so that no reply to it is recorded."""
    await recall(session, message_ids)
    by_token = defaultdict(list)
    for token, *claim in await session.records(SQL["running_attempts"], job_ids=message_ids):
        by_token[token].append(Claim(*claim))
    for token, claims in by_token.items():
        await release(session, Release(token, claims))
    await gate(session, message_ids)
