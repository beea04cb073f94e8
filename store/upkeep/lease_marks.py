"""Moves up the marks by which the view `leases` passes over the dead rows of old leases.

A claim takes its fences before it commits. So a fence becomes the floor only once every
transaction that was open when it had been given out has ended.
"""

from datetime import datetime
from typing import NamedTuple

from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

# Fewer fences than this are not worth a write.
STEP = 1000


class Mark(NamedTuple):
    fence: int
    transaction: str
    server_started: datetime  # another server's transactions do not compare


async def next_mark(session: Session) -> Mark | None:
    """One to pass to `move_marks` a little later, if it is time."""
    (row,) = await session.records(SQL["latest_fence"])
    if row["fence"] < row["floor"]:  # the sequence was set back
        await session.run(SQL["clear_marks"])
    if row["fence"] < row["floor"] + STEP:
        return None
    return await session.row(SQL["mark"], Mark, fence=row["fence"])


async def move_marks(session: Session, mark: Mark) -> bool:
    """False if it is too early for this mark."""
    return bool(await session.value(SQL["move_marks"], **mark._asdict()))
