"""Removes the progress and logs of runs that have left history."""

from datetime import timedelta

from ..statements import statements_of
from ..upkeep.retention import Steps

SQL = statements_of(__file__)

# Fewer than in other chores, since a row with a full log is nine rows in storage.
STEP = 200


async def remove_notes(steps: Steps, kept: timedelta) -> None:
    """Those of an attempt that still runs stay, however old they are."""
    removed = STEP
    while removed == STEP:
        async with steps() as session:
            removed = len(await session.records(SQL["remove_notes"], kept=kept, step=STEP))
