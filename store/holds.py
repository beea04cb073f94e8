"""Holds: the tasks of a tenant whose fires may not start."""

from datetime import datetime
from typing import NamedTuple

from ..domain.wire import Claim
from .fires.claim import unclaim
from .session import Session
from .statements import statements_of

SQL = statements_of(__file__)


class StoredHold(NamedTuple):
    task: str
    created_at: datetime


async def put_hold(session: Session, tenant: str, task: str) -> StoredHold:
    return await session.row(SQL["put_hold"], StoredHold, tenant=tenant, task=task)


async def delete_hold(session: Session, tenant: str, task: str) -> None:
    await session.run(SQL["delete_hold"], tenant=tenant, task=task)
    session.news.lifted.append((tenant, task))


async def list_holds(session: Session, tenant: str) -> dict[str, StoredHold]:
    """By task, in order."""
    holds = await session.rows(SQL["list_holds"], StoredHold, tenant=tenant)
    return {hold.task: hold for hold in holds}


async def void_held_claims(session: Session, tenant: str) -> None:
    """For a transaction that begins once the hold is committed.

    A start that began before that commit cannot see the hold, and may yet reach these claims.
    """
    await unclaim(session, await session.rows(SQL["lock_held_claims"], Claim, tenant=tenant))
