"""Puts straight into Postgres what would take too many requests to set up."""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import get_args

import asyncpg
from msgspec import json

from loadtest.bench.api import BATCH, BATCH_CLIENTS, Job, concurrently
from tickwheel.domain.firing.changes import first_time
from tickwheel.domain.ids import JobIds
from tickwheel.domain.jobs.job import NewJob
from tickwheel.domain.jobs.validation import define
from tickwheel.domain.models import AlertKind
from tickwheel.domain.requests import JobRequest
from tickwheel.domain.webhook.signing import new_secret
from tickwheel.store.access.tenants import hash_of, key_id_of
from tickwheel.store.database import Database
from tickwheel.store.jobs.stored import insert_jobs

# The period of every rate, which is longer than any row that uses one.
_PER = timedelta(hours=1)


async def add_tenants(sql: "asyncpg.Connection", names: Sequence[str]) -> dict[str, str]:
    """Gives a new API key for each."""
    keys = [f"tw_{secrets.token_hex(24)}" for _ in names]
    statement = """
        WITH added AS (
            INSERT INTO tickwheel.tenants (name, webhook_secret) SELECT unnest($1::text[]), $2
            ON CONFLICT DO NOTHING)
        INSERT INTO tickwheel.api_keys (tenant, id, hash, read_only)
        SELECT *, false FROM unnest($1::text[], $3::text[], $4::bytea[])
    """
    ids, hashes = list(map(key_id_of, keys)), list(map(hash_of, keys))
    await sql.execute(statement, names, new_secret(), ids, hashes)
    return dict(zip(names, keys, strict=True))


async def add_limits(
    sql: "asyncpg.Connection",
    tenant: str,
    names: Sequence[str],
    *,
    concurrency: int | None = None,
    rate: int | None = None,
    key_concurrency: int | None = None,
    key_rate: int | None = None,
) -> None:
    statement = """
        INSERT INTO tickwheel.limits
            (tenant, name, concurrency, rate, per, key_concurrency, key_rate, key_per)
        SELECT $1, unnest($2::text[]), $3, $4, $5, $6, $7, $8
    """
    whole = concurrency, rate, _PER if rate else None
    await sql.execute(
        statement, tenant, names, *whole, key_concurrency, key_rate, _PER if key_rate else None
    )


async def use_up_rates(sql: "asyncpg.Connection") -> None:
    await sql.execute(
        "UPDATE tickwheel.limits SET start_times = ARRAY[now()], start_counts = ARRAY[rate]"
    )


async def add_alerts(sql: "asyncpg.Connection", tenants: Sequence[str], target: str) -> None:
    """One for each tenant, with the API's defaults."""
    statement = """
        INSERT INTO tickwheel.alerts (tenant, name, target, kinds, labels, late_after, cooldown)
        SELECT unnest($1::text[]), 'all', $2, $3, '{}', '1 minute', '5 minutes'
    """
    await sql.execute(statement, tenants, target, get_args(AlertKind))


async def name_and_fail_jobs(sql: "asyncpg.Connection", tenant: str, count: int) -> None:
    """The tenant's oldest jobs get names in no order, and count as failing."""
    statement = """
        UPDATE tickwheel.jobs SET name = 'order-' || md5(id::text), last_attempt_failed = true
        WHERE id IN (SELECT id FROM tickwheel.jobs WHERE tenant = $1 ORDER BY id LIMIT $2)
    """
    await sql.execute(statement, tenant, count)


async def turn_into_dead_letters(sql: "asyncpg.Connection", tenant: str, every: int) -> None:
    """So many of the finished jobs have failed instead: in 50 ways, and each in its own words."""
    statement = """
        WITH failed AS (
            UPDATE tickwheel.job_runs SET status = 'FAILED', result = NULL,
                error_code = 'http_' || 400 + id / $2 % 50, error = 'order ' || id || ' was refused'
            WHERE tenant = $1 AND id % $2 = 0 RETURNING *),
        letters AS (
            INSERT INTO tickwheel.dead_letters (fire_id, job_id, scheduled_for, failed_at,
                                                attempts, tenant, task, error, error_code)
            SELECT gen_random_uuid(), job_id, scheduled_for, finished_at,
                   attempt, tenant, task, error, error_code FROM failed)
        UPDATE tickwheel.jobs j SET status = 'FAILED', last_status = 'FAILED', failing = true,
            last_attempt_failed = true, last_run.status = 'FAILED', last_run.error = f.error
        FROM failed f WHERE j.id = f.job_id
    """
    await sql.execute(statement, tenant, every)


async def add_jobs(db: Database, tenant: str, numbers: range, job: Callable[[int], Job]) -> None:
    """Stores them as a gateway would, but tells no node."""
    ids, decoder = JobIds(), json.Decoder(list[JobRequest])

    async def store(offset: int) -> None:
        requests = decoder.decode(json.encode(list(map(job, numbers[offset : offset + BATCH]))))
        now, job_ids = ids.take(datetime.now(UTC), len(requests))
        jobs = [
            NewJob(job_id, tenant, made, False, now, first_time(made, now, job_id), "bench")
            for job_id, made in zip(job_ids, map(define, requests), strict=True)
        ]
        async with db.transaction() as session:
            await insert_jobs(session, jobs)

    await concurrently(BATCH_CLIENTS, store, range(0, len(numbers), BATCH))
