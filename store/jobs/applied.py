"""The record of the definitions that have been applied. Whoever writes holds the names' locks."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from ...domain.jobs.sets import Past
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

MOST_DEFINITIONS = 1000  # of one name
MOST_NAMES = 100_000  # of one tenant


async def read_applied(session: Session, tenant: str, names: Sequence[str]) -> dict[str, Past]:
    rows = await session.records(SQL["read_applied"], tenant=tenant, names=names)
    return {row["name"]: Past(row["asked_at"], row["digests"]) for row in rows}


async def note_applied(
    session: Session, tenant: str, digests: Mapping[str, bytes], asked_at: datetime
) -> None:
    """`digests` are by name."""
    await session.run(
        SQL["note_applied"],
        tenant=tenant,
        names=list(digests),
        digests=list(digests.values()),
        asked_at=asked_at,
        most=MOST_DEFINITIONS,
    )


async def forget_oldest(session: Session, tenant: str) -> None:
    """Call it last in its transaction, which then never waits while it holds others' rows."""
    await session.run(SQL["forget_oldest"], tenant=tenant, most=MOST_NAMES)
