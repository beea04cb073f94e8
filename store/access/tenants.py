"""Tenants, their webhook secrets and their API keys. Only a key's hash is stored."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import UNSET, Struct, UnsetType

from ...domain.callers import Caller
from ...domain.jobs.validation import check_name
from ...domain.problems import NotFound, quoted
from ...domain.webhook.signing import new_secret
from ..database import Database

_TENANT = "name, webhook_secret, tasks, max_active_jobs, max_request_rate, created_at"
# A key's id is its first characters, so whoever holds a key can tell which one it is.
_KEY_ID_LENGTH = len("tw_") + 10
# The fields of a Caller, for each key `k` that is in force.
CALLERS = """k.tenant, k.id AS key_id, k.read_only, t.tasks, t.max_active_jobs, t.max_request_rate
    FROM api_keys k, LATERAL (SELECT * FROM tenants WHERE name = k.tenant LIMIT 1) t
    WHERE k.revoked_at IS NULL"""


class Tenant(Struct, rename="camel"):
    name: str
    webhook_secret: str
    tasks: list[str] | None
    max_active_jobs: int | None
    max_request_rate: int | None
    created_at: datetime


class Key(Struct, rename="camel"):
    id: str
    tenant: str
    read_only: bool
    note: str | None
    created_at: datetime
    revoked_at: datetime | None


async def ensure_tenant(db: Database, name: str) -> Tenant:
    name = check_name(name, "tenant")
    async with db.session() as session:
        await session.execute(
            "INSERT INTO tenants (name, webhook_secret) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            name,
            new_secret(),
        )
    return await get_tenant(db, name)


async def get_tenant(db: Database, name: str) -> Tenant:
    return await _one_tenant(db, f"SELECT {_TENANT} FROM tenants WHERE name = $1", name)


async def list_tenants(db: Database) -> list[Tenant]:
    async with db.session() as session:
        rows = await session.fetch(f"SELECT {_TENANT} FROM tenants ORDER BY name")
    return [Tenant(*row) for row in rows]


async def update_tenant(
    db: Database,
    name: str,
    *,
    tasks: list[str] | UnsetType | None = UNSET,
    max_active_jobs: int | UnsetType | None = UNSET,
    max_request_rate: int | UnsetType | None = UNSET,
) -> Tenant:
    """Changes what is given. None lifts a restriction."""
    values: list[object] = []
    for value in (tasks, max_active_jobs, max_request_rate):
        values += [False, None] if value is UNSET else [True, value]
    return await _one_tenant(
        db,
        f"""UPDATE tenants SET
            tasks = CASE WHEN $2 THEN $3 ELSE tasks END,
            max_active_jobs = CASE WHEN $4 THEN $5 ELSE max_active_jobs END,
            max_request_rate = CASE WHEN $6 THEN $7 ELSE max_request_rate END
        WHERE name = $1 RETURNING {_TENANT}""",
        name,
        *values,
    )


async def rotate_secret(db: Database, name: str, grace: timedelta) -> Tenant:
    """Webhooks carry a signature by the old secret too, until `grace` has passed."""
    return await _one_tenant(
        db,
        f"""UPDATE tenants
        SET webhook_secret = $2, previous_secret = webhook_secret,
            previous_secret_until = now() + $3
        WHERE name = $1 RETURNING {_TENANT}""",
        name,
        new_secret(),
        grace,
    )


async def signing_secrets(db: Database, names: Sequence[str]) -> list[list[str]]:
    async with db.session() as session:
        rows = await session.fetch(
            """SELECT name, webhook_secret,
                CASE WHEN previous_secret_until > now() THEN previous_secret END
            FROM tenants WHERE name = ANY($1)""",
            list(set(names)),
        )
    found = {name: [new, old] if old else [new] for name, new, old in rows}
    return [found.get(name, []) for name in names]


async def create_key(
    db: Database, tenant: str, *, read_only: bool = False, note: str | None = None
) -> str:
    """Makes the tenant too, if need be."""
    owner = await ensure_tenant(db, tenant)
    key = "tw_" + secrets.token_hex(24)
    async with db.session() as session:
        await session.execute(
            "INSERT INTO api_keys (id, hash, tenant, read_only, note) VALUES ($1, $2, $3, $4, $5)",
            *(key_id_of(key), hash_of(key), owner.name, read_only, note),
        )
    return key


async def list_keys(db: Database, tenant: str | None = None) -> list[Key]:
    async with db.session() as session:
        rows = await session.fetch(
            """SELECT id, tenant, read_only, note, created_at, revoked_at FROM api_keys
            WHERE $1::text IS NULL OR tenant = $1 ORDER BY tenant, created_at""",
            tenant,
        )
    return [Key(*row) for row in rows]


async def revoke_key(db: Database, key_or_id: str) -> str:
    key_id = key_id_of(key_or_id.strip())
    async with db.session() as session:
        found = await session.fetchval(
            "UPDATE api_keys SET revoked_at = coalesce(revoked_at, now())"
            " WHERE id = $1 RETURNING true",
            key_id,
        )
    if not found:
        raise NotFound(f"there is no key {quoted(key_id)}: `tickwheel keys list` shows them")
    return key_id


async def authenticate(db: Database, keys: Sequence[str]) -> list[Caller | None]:
    hashes = {key: hash_of(key) for key in set(keys)}
    async with db.session() as session:
        rows = await session.fetch(
            f"SELECT k.hash, {CALLERS} AND k.hash = ANY($1)",
            list(hashes.values()),
        )
    callers = {fields.pop("hash"): Caller(**fields) for fields in map(dict, rows)}
    return [callers.get(hashes[key]) for key in keys]


async def _one_tenant(db: Database, statement: str, name: str, *values: object) -> Tenant:
    async with db.session() as session:
        row = await session.fetchrow(statement, check_name(name, "tenant"), *values)
    if row is None:
        raise NotFound(f"there is no tenant {quoted(name)}: `tickwheel tenants list` shows them")
    return Tenant(*row)


def key_id_of(key: str) -> str:
    return key[:_KEY_ID_LENGTH]


def hash_of(key: str) -> bytes:
    # Keys are long and random, so a fast unsalted hash is enough.
    return hashlib.sha256(key.encode(errors="replace")).digest()
