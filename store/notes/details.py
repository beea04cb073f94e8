"""Reads what is shown with a run and stored apart from it: its job's name, progress and log."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jobs.runs import StoredRun
from ..session import Session
from ..statements import column, statements_of

SQL = statements_of(__file__)

# A page of runs ends early once its logs add up to this.
PAGE_LOG_BYTES = 1024 * 1024


class RunDetails(NamedTuple):
    job_name: str | None = None
    fraction: float | None = None
    message: str | None = None
    log: bytes | None = None
    log_bytes: int | None = None


DetailedRun = tuple[StoredRun, RunDetails]


async def with_details(session: Session, runs: Sequence[StoredRun]) -> list[DetailedRun]:
    """As many of the runs as make a page, from the first."""
    if not runs:
        return []
    details = await session.rows(
        SQL["read_details"],
        RunDetails,
        job_ids=column(runs, "job_id"),
        run_ids=column(runs, "id"),
        most_bytes=PAGE_LOG_BYTES,
    )
    return list(zip(runs, details, strict=False))
