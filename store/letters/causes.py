"""Counts dead letters, and groups them by cause.

The table `causes` has the counts. Where a filter takes only a part of a cause, letters are read.
"""

from datetime import datetime
from typing import NamedTuple

from ..session import Session, rows_as
from ..statements import Parameters, Statement, statements_of
from .ways import LetterFilter, Stretch, Way

SQL = statements_of(__file__)

_TESTS = """coalesce(task = :task, true)
    AND (:error_code::text IS NULL OR code_digest = (SELECT digest_of(:error_code)))"""
_OF_TENANT = f"tenant = :tenant AND {_TESTS}"
_OF_CAUSE = f"cause = :cause AND coalesce(tenant = :tenant) AND {_TESTS}"


class Total(NamedTuple):
    letters: int
    is_cut: bool  # there may be more
    at: datetime  # each that is counted had failed by then


class Rank(NamedTuple):
    """A cause's place in their order, the largest first."""

    letters: int = 1 << 62
    cause: str = "ffffffff-ffff-ffff-ffff-ffffffffffff"


class Group(NamedTuple):
    cause: str
    rank: int
    letters: int
    first_at: datetime
    fire_id: str  # of the newest


async def total_of_causes(session: Session, tenant: str, wanted: LetterFilter, most: int) -> Total:
    """For a filter that takes whole causes. It adds up `most` of them."""
    statement, values = _matching(SQL["total"], tenant, wanted)
    return await session.row(statement, Total, **values, most=most)


async def largest_causes(
    session: Session, tenant: str, wanted: LetterFilter, after: Rank, most: int
) -> list[Group]:
    """For a filter that takes whole causes."""
    statement, values = _matching(SQL["largest"], tenant, wanted)
    return await session.rows(
        statement, Group, **values, rank=after.letters, after=after.cause, most=most
    )


def _matching(
    statement: Statement, tenant: str, wanted: LetterFilter
) -> tuple[Statement, dict[str, object]]:
    values: dict[str, object] = {
        "tenant": tenant,
        "task": wanted.task,
        "error_code": wanted.error_code,
    }
    if wanted.cause:
        return statement.filled(matches=_OF_CAUSE), values | {"cause": wanted.cause}
    return statement.filled(matches=_OF_TENANT), values


async def count_letters(session: Session, way: Way, stretch: Stretch) -> int:
    p = Parameters()
    letters = way.letters(p, stretch, None, in_order=False)
    return int(await session.fetchval(f"SELECT count(*) FROM {letters}", *p.values))


async def group_letters(session: Session, way: Way, stretch: Stretch, most: int) -> list[Group]:
    """The causes of `most` letters, the largest first."""
    p = Parameters()
    rows = await session.fetch(
        f"""SELECT cause::text, count(*) AS rank, count(*) AS letters, min(failed_at) AS first_at,
            (array_agg(fire_id ORDER BY failed_at DESC, fire_id DESC))[1]::text AS fire_id
        FROM {way.letters(p, stretch, most, in_order=False)}
        GROUP BY d.cause ORDER BY letters DESC, d.cause DESC""",
        *p.values,
    )
    return rows_as(Group, rows)
