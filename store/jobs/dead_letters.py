"""Adds, finds and removes dead letters: the fires that failed for good."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...domain.firing.fires import FireKey
from ...domain.models import DeadLetter
from ..session import Session, rows_as
from ..statements import Parameters, columns, statements_of
from .history import RunFilter, has_labels
from .lists import FEW_JOBS, rarest_label

SQL = statements_of(__file__)


class NewLetter(NamedTuple):
    fire_id: str
    job_id: str
    scheduled_for: datetime
    attempts: int
    tenant: str
    task: str
    error: str | None
    error_code: str | None


class Replayable(NamedTuple):
    fire_id: str
    job_id: str


class Place(NamedTuple):
    """A dead letter's place in their order."""

    failed_at: datetime
    fire_id: str


async def add_dead_letters(session: Session, letters: Sequence[NewLetter]) -> None:
    if letters:
        await session.run(SQL["add_dead_letters"], **columns(letters, NewLetter))


async def list_dead_letters(
    session: Session,
    tenant: str,
    wanted: RunFilter,
    most: int,
    before: tuple[datetime, str] | None = None,
) -> list[DeadLetter]:
    """Newest first."""
    p = Parameters()
    conditions = await _conditions(session, p, tenant, wanted, None, before)
    rows = await session.fetch(
        f"""SELECT fire_id::text, job_id::text,
            (SELECT name FROM jobs WHERE id = d.job_id) AS job_name,
            task AS type, scheduled_for, failed_at, attempts, error, error_code
        FROM dead_letters d WHERE {conditions}
        ORDER BY failed_at DESC, d.fire_id DESC LIMIT {p(most, "integer")}""",
        *p.values,
    )
    return rows_as(DeadLetter, rows)


async def find_dead_letters(
    session: Session,
    tenant: str,
    wanted: RunFilter,
    fire_ids: Sequence[str] | None,
    most: int,
    before: Place | None,
) -> list[Place]:
    """Newest first."""
    p = Parameters()
    rows = await session.fetch(
        f"""SELECT failed_at, fire_id::text FROM dead_letters d
        WHERE {await _conditions(session, p, tenant, wanted, fire_ids, before)}
        ORDER BY failed_at DESC, d.fire_id DESC LIMIT {p(most, "integer")}""",
        *p.values,
    )
    return rows_as(Place, rows)


async def discard_dead_letters(session: Session, found: Sequence[Place]) -> int:
    """Counts those that were still there."""
    return len(await session.records(SQL["discard_dead_letters"], **columns(found, Place)))


async def has_dead_letter(session: Session, job_id: str) -> bool:
    return bool(await session.value(SQL["has_dead_letter"], job_id=job_id))


async def find_replayable(
    session: Session, tenant: str, wanted: RunFilter, fire_ids: Sequence[str] | None, most: int
) -> list[Replayable]:
    """Oldest first. A cancelled job stays cancelled, and a job has one fire for each time."""
    p = Parameters()
    rows = await session.fetch(
        f"""SELECT fire_id::text, job_id::text FROM dead_letters d
        WHERE {await _conditions(session, p, tenant, wanted, fire_ids)}
          AND (SELECT status <> 'CANCELLED' FROM jobs WHERE id = d.job_id)
          AND NOT EXISTS (
            SELECT FROM fires WHERE job_id = d.job_id AND scheduled_for = d.scheduled_for OFFSET 0)
        ORDER BY failed_at, d.fire_id LIMIT {p(most, "integer")}""",
        *p.values,
    )
    return rows_as(Replayable, rows)


async def take_dead_letters(session: Session, fire_ids: Sequence[str]) -> list[FireKey]:
    """Removes those still there whose time no fire has, and gives their fires, oldest first."""
    return await session.rows(SQL["take_dead_letters"], FireKey, fire_ids=fire_ids)


async def _conditions(
    session: Session,
    p: Parameters,
    tenant: str,
    wanted: RunFilter,
    fire_ids: Sequence[str] | None,
    before: tuple[datetime, str] | None = None,
) -> str:
    keys, rest = [], [f"tenant = {p(tenant, 'text')}"]
    if fire_ids is not None:
        keys.append(f"fire_id = ANY ({p(fire_ids, 'uuid[]')})")
    if wanted.job_id:
        keys.append(f"job_id = {p(wanted.job_id, 'uuid')}")
    label, jobs = await rarest_label(session, tenant, wanted.labels)
    if not keys and label and jobs < FEW_JOBS:
        keys.append(
            f"""job_id = ANY (ARRAY(SELECT job_id FROM job_labels
                WHERE tenant = {p(tenant, "text")} AND label = {p(label, "text")}))"""
        )
    if before:
        last = f"{p(before[0], 'timestamptz')}, {p(before[1], 'uuid')}"
        rest.append(f"(failed_at, fire_id) < ({last})")
    if wanted.start:
        rest.append(f"failed_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        rest.append(f"failed_at < {p(wanted.end, 'timestamptz')}")
    if wanted.task:
        rest.append(f"task = {p(wanted.task, 'text')}")
    if wanted.error_code:
        rest.append(f"error_code = {p(wanted.error_code, 'text')}")
    if wanted.labels:
        rest.append(has_labels(p, "d.job_id", wanted.labels))
    others = " AND ".join(rest)
    return " AND ".join([*keys, f"coalesce({others})"]) if keys else others
