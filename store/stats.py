"""What each node saw of each tenant, in slots of ten seconds."""

from collections.abc import Mapping
from datetime import datetime

from asyncpg import Record
from msgspec import json

from ..domain.firing.tally import Tally
from .database import Session

SLOT_SECONDS = 10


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
            "lateness": tally.lateness,
        }
        for (tenant, at), (tally, backlog) in slots.items()
    ]
    await session.execute(
        """INSERT INTO stats SELECT * FROM json_populate_recordset(NULL::stats, $1)
        ON CONFLICT (tenant, at, node_id) DO UPDATE
        SET (started, succeeded, failed, skipped, backlog, lateness) = (excluded.started,
            excluded.succeeded, excluded.failed, excluded.skipped, excluded.backlog,
            excluded.lateness)""",
        json.encode(rows).decode(),
    )


async def slots_since(session: Session, tenant: str, since: datetime) -> list[Record]:
    return await session.fetch(
        """SELECT at, started, succeeded, failed, skipped, backlog, lateness FROM stats
        WHERE tenant = $1 AND at >= $2""",
        tenant,
        since,
    )
