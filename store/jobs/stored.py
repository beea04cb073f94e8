"""Writes and locks rows of `jobs`.

Whoever adds, removes or redefines a job's fires holds the job's lock, and reads the fires in a
later statement. Requests wait for that lock. The scheduler skips a locked job and comes back to it.
"""

import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import asyncpg

from ...domain.firing.changes import Change
from ...domain.firing.fires import first_fire
from ...domain.firing.lanes import lane_key
from ...domain.ids import as_uuid
from ...domain.jobs.job import NewJob, StoredJob
from ...domain.jobs.refusals import NameTaken, name_taken
from ..fires.waiting import add_fires
from ..followers.links import add_followers
from ..session import Session
from ..statements import column, once, sparse, statements_of
from .definitions import COLUMNS, POLICY, columns_of, json_text, label_texts, policy_of, stored_job

SQL = statements_of(__file__, definition=", ".join(COLUMNS), policy=", ".join(POLICY))


async def insert_jobs(session: Session, jobs: Sequence[NewJob]) -> None:
    """Stores jobs with their first fires, which followers get later. Raises `NameTaken`."""
    # Inserts of one name wait for each other, so names go in one order.
    jobs = sorted(jobs, key=lambda job: (job.definition.name or "", job.tenant))
    definitions = [job.definition for job in jobs]
    lanes = [lane_key(job.tenant, job.definition, is_alert=job.is_alert) for job in jobs]
    policies = once([policy_of(definition) for definition in definitions])
    with _claiming_names():
        await session.run(
            SQL["insert_jobs"],
            ids=column(jobs, "id"),
            tenants=once(column(jobs, "tenant")),
            times=once(column(jobs, "created_at")),
            statuses=once(["PAUSED" if job.paused else "SCHEDULED" for job in jobs]),
            creators=once(column(jobs, "created_by")),
            traceparents=column(jobs, "traceparent"),
            are_alerts=once(column(jobs, "is_alert")),
            names=column(definitions, "name"),
            tasks=once(column(definitions, "task")),
            lanes=once(lanes),
            targets=column(definitions, "target"),
            methods=column(definitions, "method"),
            headers=sparse([json_text(d.headers) if d.headers else None for d in definitions]),
            payloads=column(definitions, "payload"),
            schedules=once([json_text(definition.schedule) for definition in definitions]),
            labels=sparse(
                [json_text(label_texts(d.labels)) if d.labels else None for d in definitions]
            ),
            afters=sparse([json_text(d.after) if d.after else None for d in definitions]),
            policies=[
                None if n and own == policies[0] else json_text(dict(zip(POLICY, own, strict=True)))
                for n, own in enumerate(policies)
            ],
        )
    fires = [
        first_fire(job.id, lane, job.definition, job.first, job.created_at, job.paused)
        for job, lane in zip(jobs, lanes, strict=True)
        if not job.definition.after
    ]
    await add_fires(session, fires)
    if len(fires) < len(jobs):
        await add_followers(session, [job for job in jobs if job.definition.after])


async def update_jobs(session: Session, changes: Sequence[Change], now: datetime) -> None:
    """Writes what has changed of locked jobs, and nothing else. Raises `NameTaken`."""
    written, payloads = [], []
    for old, new, *_ in changes:
        replaced = old.unreadable.keys() - new.unreadable.keys()
        before, after = (columns_of(job.tenant, job.definition) for job in (old, new))
        row = {
            name: after[name] for name in after if after[name] != before[name] or name in replaced
        }
        row |= {"status": new.status, "version": new.version, "anchor": new.anchor}
        written.append(json_text(row))
        payload = new.definition.payload
        payloads.append(
            payload if payload != old.definition.payload or "payload" in replaced else None
        )
    with _claiming_names():
        ids = [change.old.id for change in changes]
        await session.run(SQL["update_jobs"], ids=ids, changes=written, payloads=payloads, now=now)


async def mark_cancelled(session: Session, job_ids: Collection[str], now: datetime) -> None:
    tenants = await session.column(SQL["mark_cancelled"], job_ids=list(job_ids), now=now)
    session.news.endings += tenants
    session.news.finished += job_ids


async def reopen_jobs(session: Session, job_ids: Collection[str]) -> None:
    """Finished jobs that get another fire take their names back, unless a newer job has it."""
    await session.execute("SAVEPOINT reopening")
    while True:
        try:
            with _claiming_names():
                return await session.run(SQL["reopen_jobs"], job_ids=list(job_ids))
        except NameTaken:  # by a job that has been committed since, which the next try sees
            await session.execute("ROLLBACK TO reopening")


@contextmanager
def _claiming_names() -> Iterator[None]:
    try:
        yield
    except asyncpg.UniqueViolationError as error:
        if error.constraint_name != "jobs_holding_names":
            raise
        name = (error.detail or "").rpartition(", ")[2].partition(")")[0]
        raise name_taken(name) from None


async def resolve(session: Session, tenant: str, refs: Sequence[str]) -> list[str | None]:
    """The job id for each id or name. A name means its unfinished job, else the newest."""
    found = {}
    if names := [ref for ref in refs if as_uuid(ref) is None]:
        rows = await session.records(SQL["resolve_names"], tenant=tenant, names=names)
        found = {row["name"]: row["id"] for row in rows}
    return [as_uuid(ref) or found[ref] for ref in refs]


async def lock_names(session: Session, tenant: str, names: Collection[str]) -> None:
    """Makes upserts of one name take turns, also while it has no unfinished job to lock."""
    stripes = sorted({zlib.crc32(name.encode()) % 32 for name in names})
    await session.run(SQL["lock_names"], tenant=tenant, stripes=stripes)


async def lock_jobs(session: Session, tenant: str, job_ids: Collection[str]) -> list[StoredJob]:
    """Waits for each, in the order of their ids. Other tenants' jobs are left out."""
    rows = await session.records(SQL["lock_jobs"], tenant=tenant, job_ids=sorted(set(job_ids)))
    return [stored_job(row) for row in rows]


async def lock_free_jobs(session: Session, job_ids: Collection[str]) -> set[str]:
    """Locks those that nobody else holds, and says which."""
    return set(await session.value(SQL["lock_free_jobs"], job_ids=list(job_ids)))


async def count_unfinished(session: Session, tenant: str, most: int) -> int:
    """Counts up to `most`, and keeps the tenant's other creations waiting until the commit."""
    await session.run(SQL["lock_tenant"], tenant=tenant)
    count: int = await session.value(SQL["count_unfinished"], tenant=tenant, most=most)
    return count
