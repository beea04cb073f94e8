"""Checks on the jobs that callers wait for. One statement serves all tenants."""

from collections.abc import Collection

from ..session import Session
from ..statements import listed, statements_of

SQL = statements_of(__file__)


async def finished_or_gone(session: Session, job_ids: Collection[str]) -> list[str]:
    return await session.column(SQL["finished_or_gone"], job_ids=listed(job_ids))
