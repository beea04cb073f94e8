"""What each node saw of each tenant, in slots of ten seconds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import json

from ..domain.firing.tally import Tally
from .session import Session
from .statements import statements_of

SQL = statements_of(__file__)

SLOT_SECONDS = 10
# Lateness is also kept by period, which serves steps of whole periods.
PERIOD_SECONDS = 360

Key = tuple[str, datetime]  # a tenant, and the start of a slot or period


class Step(NamedTuple):
    started: int = 0
    succeeded: int = 0
    failed: int = 0
    skipped: int = 0
    backlog: int = 0
    fine: Mapping[int, int] = {}  # histograms of lateness, which have no start in common
    coarse: Sequence[int] = ()


async def save_slots(
    session: Session,
    node_id: str,
    slots: Mapping[Key, tuple[Tally, int]],
    periods: Mapping[Key, Counter[int]],
) -> None:
    """Writes this node's running totals: of each slot with its backlog, and of each period."""

    def row(key: Key, lateness: Counter[int]) -> dict[str, object]:
        histogram = {"positions": list(lateness), "counts": list(lateness.values())}
        return {"tenant": key[0], "at": key[1], "node_id": node_id, **histogram}

    slot_rows = [
        row(key, tally.lateness)
        | {
            "started": tally.started,
            "succeeded": tally.outcomes.get("SUCCEEDED", 0),
            "failed": tally.outcomes.get("FAILED", 0) + tally.outcomes.get("TIMED_OUT", 0),
            "skipped": tally.outcomes.get("SKIPPED", 0),
            "backlog": backlog,
            "lateness": (),
        }
        for key, (tally, backlog) in slots.items()
    ]
    await session.run(
        SQL["save_slots"],
        slots=json.encode(slot_rows).decode(),
        periods=json.encode([row(*period) for period in periods.items()]).decode(),
    )


async def steps_since(
    session: Session, tenant: str, start: datetime, seconds: int
) -> dict[datetime, Step]:
    """The sums of all nodes, for each step that has any. `start` is a multiple of `seconds`."""
    scope = {"tenant": tenant, "step": timedelta(seconds=seconds)}
    sums = await session.records(SQL["sums"], **scope, start=start)
    rows = await session.records(
        SQL["fine_lateness"],
        **scope,
        steps=[row["at"] for row in sums if row["started"]],
        by_period=seconds % PERIOD_SECONDS == 0,
    )
    fine = {at: dict(zip(positions, counts, strict=True)) for at, positions, counts in rows}
    coarse = {}
    if steps := [row["at"] for row in sums if row["has_coarse"]]:
        rows = await session.records(SQL["coarse_lateness"], **scope, steps=steps)
        coarse = {row["at"]: row["counts"] for row in rows}
    return {
        at: Step(started, succeeded, failed, skipped, backlog, fine.get(at, {}), coarse.get(at, ()))
        for at, started, succeeded, failed, skipped, backlog, _ in sums
    }


async def started_in(session: Session, tenant: str, slot: datetime) -> int:
    started: int = await session.value(SQL["started_in"], tenant=tenant, slot=slot)
    return started
