"""Alerts: their definitions, the search for late fires, and the events that await a message."""

from collections.abc import Sequence
from datetime import timedelta

from asyncpg import Record

from .alert_events import noting
from .database import Session
from .fires.lanes import lanes_between

_ALERT = "name, target, kinds, labels, late_after, cooldown"
_EVENTS_AT_ONCE = 100_000


async def put_alert(
    session: Session,
    tenant: str,
    name: str,
    target: str,
    kinds: Sequence[str],
    labels: Sequence[str],
    late_after: timedelta,
    cooldown: timedelta,
) -> None:
    await session.execute(
        f"""INSERT INTO alerts (tenant, {_ALERT}) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (tenant, name) DO UPDATE SET target = $3, kinds = $4, labels = $5,
            late_after = $6, cooldown = $7, quiet_until = alerts.quiet_until - alerts.cooldown + $7
                * (alerts.quiet_until > now())::integer""",
        *(tenant, name, target, kinds, labels, late_after, cooldown),
    )


async def list_alerts(session: Session, tenant: str, name: str | None = None) -> list[Record]:
    return await session.fetch(
        f"""SELECT {_ALERT} FROM alerts WHERE tenant = $1 AND coalesce(name = $2, true)
        ORDER BY name""",
        tenant,
        name,
    )


async def delete_alert(session: Session, tenant: str, name: str) -> bool:
    return bool(
        await session.fetchval(
            """WITH events AS (DELETE FROM alert_events WHERE tenant = $1 AND alert = $2)
            DELETE FROM alerts WHERE tenant = $1 AND name = $2 RETURNING true""",
            tenant,
            name,
        )
    )


_HAS_NEWS = """quiet_until <= now() AND EXISTS (
    SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name OFFSET 0)"""


async def alerts_to_visit(session: Session) -> list[Record]:
    return await session.fetch(
        f"SELECT tenant, name FROM alerts WHERE 'late' = ANY (kinds) OR {_HAS_NEWS}"
    )


async def lock_alert(session: Session, tenant: str, name: str) -> Record | None:
    return await session.fetchrow(
        f"SELECT {_ALERT} FROM alerts WHERE tenant = $1 AND name = $2 FOR UPDATE SKIP LOCKED",
        tenant,
        name,
    )


_LATE_FIRES = " UNION ALL ".join(
    f"""SELECT f.job_id, 'late', NULL::text, 1
    FROM {lanes_between(state, "$1 || ' '", "$1 || '!'")} lanes, LATERAL (
        SELECT job_id FROM fires
        WHERE state = {state} AND lane = lanes.lane AND attempts = 0
          AND due_at > (SELECT late_until FROM checked) AND due_at <= (SELECT until FROM checked)
          AND (state <> 'held' OR (SELECT status <> 'PAUSED' FROM jobs WHERE id = job_id))
        OFFSET 0) f"""
    for state in ("'head'", "'pending'", "'held'", "'leased'")
)


async def note_late_fires(session: Session, tenant: str, name: str) -> None:
    """Notes the fires that have become late since the locked alert last looked."""
    await session.execute(
        f"""WITH checked AS (
            SELECT late_until, greatest(late_until, now() - late_after) AS until FROM alerts
            WHERE tenant = $1 AND name = $2
        ), advanced AS (
            UPDATE alerts SET late_until = (SELECT until FROM checked)
            WHERE tenant = $1 AND name = $2
        )
        {noting(f"({_LATE_FIRES})", alerts="name = $2")}""",
        tenant,
        name,
    )


async def take_events(session: Session, tenant: str, name: str) -> list[Record]:
    """Unless the locked alert is cooling down: its events by kind. It then cools down."""
    if not await session.fetchval(
        f"""UPDATE alerts SET quiet_until = now() + cooldown
        WHERE tenant = $1 AND name = $2 AND {_HAS_NEWS} RETURNING true""",
        tenant,
        name,
    ):
        return []
    return await session.fetch(
        f"""WITH taken AS (
            DELETE FROM alert_events WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM alert_events WHERE tenant = $1 AND alert = $2
                ORDER BY id LIMIT {_EVENTS_AT_ONCE}))
            RETURNING id, kind, count, samples
        )
        SELECT kind, sum(count)::bigint AS count,
            (array_agg(samples::text ORDER BY id))[1:5] AS samples
        FROM taken GROUP BY kind""",
        tenant,
        name,
    )
