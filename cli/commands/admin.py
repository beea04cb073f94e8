"""`migrate`, `tenants` and `keys`: administration, straight on the database."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click
import msgspec
from msgspec import UNSET

from ...config.dev_connection import running_dev
from ...config.settings import load_settings
from ...domain.jobs.checks import check_task, check_text
from ...domain.problems import quoted
from ...domain.timing.durations import parse_duration
from ...store.access import tenants as store
from ...store.access.tenants import Tenant
from ...store.database import Database
from ...store.migrate import migrate as apply_migrations
from ..flags import checking, name_of
from ..output import json_option, show_json, show_table

T = TypeVar("T")


def _run(work: Callable[[Database], Awaitable[T]], *, migrated: bool = True) -> T:
    """On TICKWHEEL_DATABASE_URL, else on the running `tickwheel dev`."""
    settings = load_settings()
    if not settings.database_url and (dev := running_dev()):
        settings = dataclasses.replace(settings, database_url=dev.database_url)

    async def main() -> T:
        async with Database(settings) as db:
            if migrated:
                await apply_migrations(db)
            return await work(db)

    return asyncio.run(main())


@click.command()
def migrate() -> None:
    """Bring the database's schema up to date. Nodes also do this as they start."""
    applied = _run(apply_migrations, migrated=False)
    click.echo(f"Migrated to version {applied[-1]}." if applied else "The schema is up to date.")


@click.group()
def tenants() -> None:
    """Manage tenants, their quotas and their webhook secrets."""


@tenants.command("create")
@click.argument("name", callback=name_of("tenant"))
@json_option
def create_tenant(name: str, as_json: bool) -> None:
    """Make a tenant, unless it exists."""
    _show_tenants([_run(partial(store.ensure_tenant, name=name))], as_json)


@tenants.command("list")
@json_option
def list_tenants(as_json: bool) -> None:
    """Show all tenants."""
    _show_tenants(_run(store.list_tenants), as_json)


@tenants.command("set")
@click.argument("name", callback=name_of("tenant"))
@click.option("--tasks", help="The only tasks that it may run, comma-separated, or `all`.")
@click.option("--max-active-jobs", help="How many unfinished jobs it may have, or `none`.")
@click.option("--max-request-rate", help="Its requests a second on each node, or `none`.")
@json_option
def set_tenant(
    name: str,
    tasks: str | None,
    max_active_jobs: str | None,
    max_request_rate: str | None,
    as_json: bool,
) -> None:
    """Confine a tenant to some tasks, or set its quotas."""
    if tasks is max_active_jobs is max_request_rate is None:
        raise click.UsageError(
            "say what to change: --tasks, --max-active-jobs or --max-request-rate"
        )
    allowed: Any = UNSET
    if tasks is not None:
        with checking():
            names = [check_task(task, "--tasks") for task in tasks.split(",") if task.strip()]
        if not names:
            raise click.UsageError("--tasks takes task names, or `all`")
        allowed = None if tasks.strip().lower() == "all" else names
    update = partial(
        store.update_tenant,
        name=name,
        tasks=allowed,
        max_active_jobs=_quota(max_active_jobs, "--max-active-jobs"),
        max_request_rate=_quota(max_request_rate, "--max-request-rate"),
    )
    _show_tenants([_run(update)], as_json)


@tenants.command("secret")
@click.argument("name", callback=name_of("tenant"))
def show_secret(name: str) -> None:
    """Print the secret that signs a tenant's webhooks."""
    click.echo(_run(partial(store.get_tenant, name=name)).webhook_secret)


@tenants.command("rotate-secret")
@click.argument("name", callback=name_of("tenant"))
@click.option("--grace", default="24h", show_default=True, help="How long the old one signs too.")
def rotate_secret(name: str, grace: str) -> None:
    """Give a tenant a new webhook secret, and print it."""
    with checking():
        rotate = partial(store.rotate_secret, name=name, grace=parse_duration(grace, "--grace"))
    click.echo(_run(rotate).webhook_secret)


@click.group()
def keys() -> None:
    """Manage API keys."""


@keys.command("create")
@click.option(
    "--tenant",
    callback=name_of("tenant"),
    required=True,
    help="Whose key it is. The tenant is made if need be.",
)
@click.option("--read-only", is_flag=True, help="The key can read but change nothing.")
@click.option("--note", help="What the key is for.")
def create_key(tenant: str, read_only: bool, note: str | None) -> None:
    """Make an API key and print it. It cannot be shown again."""
    with checking():
        note = note and check_text(note, "--note")
    click.echo(_run(partial(store.create_key, tenant=tenant, read_only=read_only, note=note)))


@keys.command("list")
@click.option("--tenant", callback=name_of("tenant"), help="Only this tenant's keys.")
@json_option
def list_keys(tenant: str | None, as_json: bool) -> None:
    """Show the keys' ids, which are their first characters."""

    async def find(db: Database) -> list[store.Key]:
        name = None if tenant is None else (await store.get_tenant(db, tenant)).name
        return await store.list_keys(db, name)

    found = _run(find)
    if as_json:
        show_json({"items": found})
        return
    show_table(
        ("Key", "Tenant", "Access", "Created", "Revoked", "Note"),
        [
            (k.id, k.tenant, "read" if k.read_only else "full", k.created_at, k.revoked_at, k.note)
            for k in found
        ],
    )


@keys.command("revoke")
@click.argument("key")
def revoke_key(key: str) -> None:
    """Revoke a key at once. Give its id or the whole key."""
    click.echo(f"Revoked {_run(partial(store.revoke_key, key_or_id=key))}.")


def _quota(text: str | None, flag: str) -> int | msgspec.UnsetType | None:
    if text is None:
        return UNSET
    if text.strip().lower() == "none":
        return None
    if not (text.strip().isdecimal() and 0 < int(text) < 2**31):
        raise click.UsageError(
            f"{flag} takes a whole number from 1 on, or `none`, not {quoted(text)}"
        )
    return int(text)


def _show_tenants(found: Sequence[Tenant], as_json: bool) -> None:
    if as_json:
        items = [msgspec.to_builtins(tenant) for tenant in found]
        show_json({"items": [{k: v for k, v in t.items() if k != "webhookSecret"} for t in items]})
        return
    show_table(
        ("Tenant", "Tasks", "Active jobs", "Requests a second", "Created"),
        [
            (
                t.name,
                "all" if t.tasks is None else ", ".join(t.tasks),
                t.max_active_jobs or "any",
                t.max_request_rate or "any",
                t.created_at,
            )
            for t in found
        ],
    )
