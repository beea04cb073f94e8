"""Tenants, their webhook secrets and their API keys. Only a key's hash is stored."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import UNSET, Struct, UnsetType, json

from ...domain.callers import Caller
from ...domain.jobs.checks import check_name
from ...domain.problems import NotFound, quoted
from ...domain.webhook.signing import new_secret
from ..database import Database
from ..statements import Statement, statements_of

SQL = statements_of(__file__)

# A key's id is its first characters, so whoever holds a key can tell which one it is.
_KEY_ID_LENGTH = len("tw_") + 10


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
        await session.run(SQL["ensure_tenant"], name=name, secret=new_secret())
    return await get_tenant(db, name)


async def get_tenant(db: Database, name: str) -> Tenant:
    return await _one_tenant(db, SQL["get_tenant"], name)


async def list_tenants(db: Database) -> list[Tenant]:
    async with db.session() as session:
        return await session.rows(SQL["list_tenants"], Tenant)


async def update_tenant(
    db: Database,
    name: str,
    *,
    tasks: list[str] | UnsetType | None = UNSET,
    max_active_jobs: int | UnsetType | None = UNSET,
    max_request_rate: int | UnsetType | None = UNSET,
) -> Tenant:
    """Changes what is given. None lifts a restriction."""
    given = {
        "tasks": tasks,
        "max_active_jobs": max_active_jobs,
        "max_request_rate": max_request_rate,
    }
    changes = json.encode({column: value for column, value in given.items() if value is not UNSET})
    return await _one_tenant(db, SQL["update_tenant"], name, changes=changes.decode())


async def rotate_secret(db: Database, name: str, grace: timedelta) -> Tenant:
    """Webhooks carry a signature by the old secret too, until `grace` has passed."""
    return await _one_tenant(db, SQL["rotate_secret"], name, secret=new_secret(), grace=grace)


async def signing_secrets(db: Database, names: Sequence[str]) -> list[list[str]]:
    async with db.session() as session:
        rows = await session.records(SQL["signing_secrets"], names=list(set(names)))
    found = {row["name"]: row["secrets"] for row in rows}
    return [found.get(name, []) for name in names]


async def create_key(
    db: Database, tenant: str, *, read_only: bool = False, note: str | None = None
) -> str:
    """Makes the tenant too, if need be."""
    owner = await ensure_tenant(db, tenant)
    key = "tw_" + secrets.token_hex(24)
    async with db.session() as session:
        await session.run(
            SQL["create_key"],
            key_id=key_id_of(key),
            hash=hash_of(key),
            tenant=owner.name,
            read_only=read_only,
            note=note,
        )
    return key


async def list_keys(db: Database, tenant: str | None = None) -> list[Key]:
    async with db.session() as session:
        return await session.rows(SQL["list_keys"], Key, tenant=tenant)


async def revoke_key(db: Database, key_or_id: str) -> str:
    key_id = key_id_of(key_or_id.strip())
    async with db.session() as session:
        found = await session.value(SQL["revoke_key"], key_id=key_id)
    if not found:
        raise NotFound(f"there is no key {quoted(key_id)}: `tickwheel keys list` shows them")
    return key_id


async def authenticate(db: Database, keys: Sequence[str]) -> list[Caller | None]:
    hashes = {key: hash_of(key) for key in set(keys)}
    async with db.session() as session:
        rows = await session.records(SQL["authenticate"], hashes=list(hashes.values()))
    callers = {fields.pop("hash"): Caller(**fields) for fields in map(dict, rows)}
    return [callers.get(hashes[key]) for key in keys]


async def _one_tenant(db: Database, statement: Statement, name: str, **values: object) -> Tenant:
    async with db.session() as session:
        found = await session.rows(statement, Tenant, name=check_name(name, "tenant"), **values)
    if not found:
        raise NotFound(f"there is no tenant {quoted(name)}: `tickwheel tenants list` shows them")
    return found[0]


def key_id_of(key: str) -> str:
    return key[:_KEY_ID_LENGTH]


def hash_of(key: str) -> bytes:
    # Keys are long and random, so a fast unsalted hash is enough.
    return hashlib.sha256(key.encode(errors="replace")).digest()
