"""What each node saw of each tenant, in slots of ten seconds."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec import json

from ..domain.firing.tally import Tally
from .session import Session
from .statements import statements_of

SQL = statements_of(__file__)

SLOT_SECONDS = 10


class Slot(NamedTuple):
    at: datetime
    started: int
    succeeded: int
    failed: int
    skipped: int
    backlog: int
    lateness: list[int]  # a histogram


async def save_slots(
    session: Session, node_id: str, slots: Mapping[tuple[str, datetime], tuple[Tally, int]]
) -> None:
    """Writes this node's running totals and backlog for each tenant and slot."""
    rows = [
        {
            "at": at,
            "tenant": tenant,
            "node_id": node_id,
            "started": tally.started,
            "succeeded": tally.outcomes.get("SUCCEEDED", 0),
            "failed": tally.outcomes.get("FAILED", 0) + tally.outcomes.get("TIMED_OUT", 0),
            "skipped": tally.outcomes.get("SKIPPED", 0),
            "backlog": backlog,
            "lateness": tally.histogram(),
        }
        for (tenant, at), (tally, backlog) in slots.items()
    ]
    await session.run(SQL["save_slots"], slots=json.encode(rows).decode())


async def slots_since(session: Session, tenant: str, since: datetime) -> list[Slot]:
    return await session.rows(SQL["slots_since"], Slot, tenant=tenant, since=since)
