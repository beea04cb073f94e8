"""The leases of nodes and executors, and the clock that they all go by."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import json

from ..domain.claiming.roster import ExecutorEntry, NodeEntry, Roster
from ..domain.wire import Hello
from .migrate import migrations
from .session import Session
from .statements import statements_of

SQL = statements_of(__file__)

NODE_LEASE = 4.0
EXECUTOR_LEASE = 5.0

_SCHEMA_VERSION = max(migrations())


class _Alive(NamedTuple):
    nodes: str  # JSON
    executors: str  # JSON
    offered: list[str]
    now: datetime


async def heartbeat(
    session: Session, node_id: str, roles: Collection[str], buckets: range
) -> tuple[datetime, Roster]:
    """Renews a node's lease, and gives the time and who is alive."""
    alive = await session.row(
        SQL["heartbeat"],
        _Alive,
        node_id=node_id,
        roles=sorted(roles),
        first_bucket=buckets.start,
        last_bucket=buckets.stop - 1,
        lease=NODE_LEASE,
        schema_version=_SCHEMA_VERSION,
    )
    return alive.now, Roster(
        json.decode(alive.nodes, type=list[NodeEntry]),
        json.decode(alive.executors, type=list[ExecutorEntry]),
        alive.offered,
    )


async def leave(session: Session, node_id: str) -> None:
    await session.run(SQL["remove_node"], node_id=node_id)
    await session.run(SQL["give_up_duties"], node_id=node_id)
    session.news.roster_changed = True


async def greet(session: Session, hellos: Sequence[Hello]) -> None:
    """Renews executors' leases, and ends those of the ones that say goodbye."""
    latest = {hello.worker_id: hello for hello in hellos}
    session.news.roster_changed = await session.value(
        SQL["greet"], hellos=json.encode(list(latest.values())).decode(), lease=EXECUTOR_LEASE
    )


async def take_duty(session: Session, duty: str, node_id: str, seconds: float) -> bool:
    """Whether this node has the duty for the next `seconds`."""
    return bool(await session.value(SQL["take_duty"], duty=duty, node_id=node_id, seconds=seconds))


async def postgres_time(session: Session) -> datetime:
    now: datetime = await session.value(SQL["clock"])
    return now
