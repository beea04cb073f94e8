"""The leases of nodes and executors."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import json

from ..domain.claiming.roster import ExecutorEntry, NodeEntry, Roster
from ..domain.wire import Hello
from .database import Session

NODE_LEASE = 4.0
EXECUTOR_LEASE = 5.0


async def heartbeat(
    session: Session, node_id: str, roles: Collection[str], buckets: range
) -> tuple[datetime, Roster]:
    """Renews a node's lease, and gives the time and who is alive."""
    row = await session.fetchrow(
        f"""WITH me AS (
            INSERT INTO nodes (id, roles, first_bucket, last_bucket, lease_until)
            VALUES ($1, $2, $3, $4, now() + interval '{NODE_LEASE} seconds')
            ON CONFLICT (id) DO UPDATE SET roles = $2, first_bucket = $3, last_bucket = $4,
                lease_until = excluded.lease_until
            RETURNING *
        )
        SELECT
            (SELECT json_agg(n) FROM (
                SELECT id, roles, last_bucket - first_bucket + 1 AS buckets, started_at
                FROM (TABLE me UNION ALL
                      SELECT * FROM nodes WHERE lease_until > now() AND id <> $1) n
                ORDER BY id) n),
            (SELECT coalesce(json_agg(e), '[]') FROM (
                SELECT id, tasks, concurrency, started_at FROM executors WHERE lease_until > now()
                ORDER BY id) e),
            ARRAY(SELECT name FROM tasks),
            clock_timestamp()""",
        *(node_id, sorted(roles), buckets.start, buckets.stop - 1),
    )
    assert row is not None
    nodes, executors, offered, now = row
    return now, Roster(
        json.decode(nodes, type=list[NodeEntry]),
        json.decode(executors, type=list[ExecutorEntry]),
        offered,
    )


async def leave(session: Session, node_id: str) -> None:
    await session.execute("DELETE FROM nodes WHERE id = $1", node_id)
    await session.execute("DELETE FROM duties WHERE node_id = $1", node_id)
    session.news.roster_changed = True


async def greet(session: Session, hellos: Sequence[Hello]) -> None:
    """Renews executors' leases, and ends those of the ones that say goodbye."""
    latest = {hello.worker_id: hello for hello in hellos}
    session.news.roster_changed = await session.fetchval(
        f"""WITH hello AS (
            SELECT * FROM json_to_recordset($1)
                AS hello (worker_id text, tasks text[], concurrency integer)
        ), renewed AS (
            INSERT INTO executors (id, tasks, concurrency, lease_until)
            SELECT worker_id, tasks, concurrency,
                now() + (tasks <> '{{}}')::integer * interval '{EXECUTOR_LEASE} seconds'
            FROM hello ORDER BY worker_id
            ON CONFLICT (id) DO UPDATE
            SET tasks = excluded.tasks, lease_until = excluded.lease_until
        ), offered AS (
            INSERT INTO tasks SELECT DISTINCT unnest(tasks) FROM hello ORDER BY 1
            ON CONFLICT DO NOTHING
        )
        SELECT bool_or(tasks <> coalesce(
            (SELECT tasks FROM executors WHERE id = worker_id AND lease_until > now()), '{{}}'))
        FROM hello""",
        json.encode(list(latest.values())).decode(),
    )


async def take_duty(session: Session, duty: str, node_id: str, seconds: float) -> bool:
    """Whether this node has the duty for the next `seconds`."""
    return bool(
        await session.fetchval(
            """INSERT INTO duties VALUES ($1, $2, now() + $3::float8 * interval '1s')
            ON CONFLICT (name) DO UPDATE SET node_id = $2, lease_until = excluded.lease_until
            WHERE duties.node_id = $2 OR duties.lease_until < now() RETURNING true""",
            *(duty, node_id, seconds),
        )
    )
