"""Limits: their definitions, and how much of each is in use."""

from collections.abc import Collection
from datetime import datetime, timedelta

from ..domain.limits import LimitState
from .database import Session, columns

LimitKey = tuple[str, str]  # tenant and name

_KEYS = "unnest($1::text[], $2::text[]) AS k (tenant, name)"


async def put_limit(
    session: Session,
    key: LimitKey,
    concurrency: int | None,
    rate: int | None,
    per: timedelta | None,
) -> None:
    await session.execute(
        """INSERT INTO limits (tenant, name, concurrency, rate, per) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (tenant, name) DO UPDATE SET concurrency = $3, rate = $4, per = $5""",
        *(*key, concurrency, rate, per),
    )


async def delete_limit(session: Session, key: LimitKey) -> bool:
    statement = "DELETE FROM limits WHERE tenant = $1 AND name = $2 RETURNING true"
    return bool(await session.fetchval(statement, *key))


async def limit_names(session: Session, tenant: str) -> list[str]:
    rows = await session.fetch("SELECT name FROM limits WHERE tenant = $1 ORDER BY name", tenant)
    return [name for (name,) in rows]


async def limit_states(
    session: Session, keys: Collection[LimitKey]
) -> tuple[datetime, dict[LimitKey, LimitState]]:
    """The time, and the state of those limits that exist."""
    rows = await session.fetch(
        f"""SELECT statement_timestamp() AS now, k.tenant, k.name, l.*, f.*
        FROM (SELECT) always LEFT JOIN (
            {_KEYS} CROSS JOIN LATERAL (
                SELECT concurrency, rate, per, start_times, start_counts FROM limits
                WHERE tenant = k.tenant AND name = k.name LIMIT 1
            ) l CROSS JOIN LATERAL (
                SELECT count(started_at) AS running, count(*) AS leased FROM fires
                WHERE state = 'leased' AND lane > k.tenant || ' ' AND lane < k.tenant || '!'
                  AND split_part(lane, ' ', 4) = k.name
            ) f
        ) ON true""",
        *columns(keys, 2),
    )
    return rows[0]["now"], {
        (row["tenant"], row["name"]): LimitState(
            *(row["concurrency"], row["rate"], row["per"]),
            starts=list(zip(row["start_times"], row["start_counts"], strict=True)),
            running=row["running"],
            claimed=row["leased"] - row["running"],
        )
        for row in rows
        if row["name"] is not None
    }


async def lock_free_limits(session: Session, keys: Collection[LimitKey]) -> set[LimitKey]:
    rows = await session.fetch(
        f"""SELECT k.* FROM {_KEYS}, LATERAL (
            SELECT FROM limits WHERE tenant = k.tenant AND name = k.name
            FOR UPDATE SKIP LOCKED) l""",
        *columns(keys, 2),
    )
    return {(tenant, name) for tenant, name in rows}


async def log_starts(session: Session, key: LimitKey, starts: list[tuple[datetime, int]]) -> None:
    await session.execute(
        "UPDATE limits SET start_times = $3, start_counts = $4 WHERE tenant = $1 AND name = $2",
        *(*key, *columns(starts, 2)),
    )


async def existing_limits(session: Session, tenant: str, names: Collection[str]) -> set[str]:
    statement = "SELECT name FROM limits WHERE tenant = $1 AND name = ANY ($2)"
    return {name for (name,) in await session.fetch(statement, tenant, list(names))}
