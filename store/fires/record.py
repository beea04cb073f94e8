"""Writes endings: each is a history row, the job's last outcome, and a fire removed or retried."""

from collections.abc import Sequence
from typing import NamedTuple

from ...domain.firing.endings import Ending
from ...domain.firing.fires import NewFire
from ...domain.firing.lanes import lane_of
from ...domain.firing.retries import SNOOZED
from ...domain.wire import Report
from ..alerts import Incident, note_incidents
from ..session import Session
from ..statements import column, columns, listed, statements_of
from .waiting import add_fires, gate

SQL = statements_of(__file__)


class _Recorded(NamedTuple):
    positions: list[int]  # of the endings that applied, from 1
    lanes: list[str]  # of their fires
    taking_turns: list[str]  # job ids
    recovered: list[str]  # job ids
    with_endings: list[str]  # tenants


async def record(session: Session, endings: Sequence[Ending]) -> list[Ending]:
    """Ends fires of locked jobs, and gives the endings whose fire was as expected.

    A job keeps only the last of its endings, so successes and failures go in separate calls.
    """
    if not endings:
        return []
    recorded = await session.row(SQL["record"], _Recorded, **columns(endings, Ending))
    applied = [endings[position - 1] for position in recorded.positions]
    session.news.endings += recorded.with_endings
    session.news.finished += {ending.job_id for ending in applied if ending.retry_in is None}
    incidents = [Incident(job_id, "recovered") for job_id in recorded.recovered]
    ended, timeouts = session.news.ended, session.news.timeouts
    for ending, lane in zip(applied, recorded.lanes, strict=True):
        tally = session.tally(lane)
        tally.count_outcome(ending.status, ending.occurrences)
        snoozed = ending.status == "SKIPPED" and ending.error_code == SNOOZED
        # An attempt that was cut short says nothing of the task's speed or the host.
        if ending.lost or (ending.excused and not snoozed):
            session.news.count_leased(lane, -1)
        elif ending.fence is not None:
            ended[lane] = ended.get(lane, 0) + 1
            if ending.status == "TIMED_OUT":
                timeouts[lane] = timeouts.get(lane, 0) + 1
        if ending.error is None or snoozed:
            continue
        tally.lost += ending.lost
        tally.dead += ending.dead
        if ending.dead:
            incidents.append(Incident(ending.job_id, "failed", ending.error))
        elif ending.ends_as == "CANCELLED":  # such as a clean-up that was not needed
            continue
        elif ending.status == "SKIPPED" and ending.error_code != "paused":
            incidents.append(Incident(ending.job_id, "skipped", ending.error, ending.occurrences))
    await note_incidents(session, incidents)
    await gate(session, recorded.taking_turns)
    return applied


async def record_unborn(session: Session, endings: Sequence[tuple[str, Ending]]) -> None:
    """Records occurrences that never were fires. Each comes with its job's lane."""
    await add_fires(
        session,
        [
            NewFire(e.job_id, e.scheduled_for, e.scheduled_for, lane, 0, "held")
            for lane, e in endings
        ],
    )
    await record(session, [ending for _, ending in endings])


async def record_successes(session: Session, reports: Sequence[Report]) -> set[int]:
    """Records the commonest ending at half the cost of `record`, and gives the fences.

    That is the success of a job's only fire or its last but one, where no other fire waits for it
    and no alert can follow from it. Whatever else it is given, it leaves as it was. It needs a
    transaction.
    """
    plain = [
        report
        for report in reports
        if (outcome := report.outcome).status == "SUCCEEDED"
        and not (outcome.result_truncated or outcome.error or outcome.error_code)
    ]
    if not plain:
        return set()
    job_ids = listed(column(plain, "job_id"))
    rows = await session.records(
        SQL["record_successes"],
        job_ids=job_ids,
        fences=listed(column(plain, "fence")),
        results=column(plain, "outcome.result"),
        addresses=await session.value(SQL["lock_plain_jobs"], job_ids=job_ids),
    )
    recorded: set[int] = set()
    for row in rows:
        lane, fences = row["lane"], row["fences"]
        recorded.update(fences)
        session.tally(lane).count_outcome("SUCCEEDED", len(fences))
        session.news.ended[lane] = session.news.ended.get(lane, 0) + len(fences)
    if rows and rows[0]["any_endings"]:
        session.news.endings += {lane_of(row["lane"]).tenant for row in rows}
    session.news.finished += {report.job_id for report in plain if report.fence in recorded}
    return recorded
