"""Writes and locks rows of `jobs`.

Whoever adds, removes or redefines a job's fires holds the job's lock, and reads the fires in a
later statement. The hot paths skip a locked job and come back to it; only requests wait.
"""

import zlib
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import asyncpg
from asyncpg import Record
from msgspec import Struct, json

from ...domain.firing.lanes import lane_key, lane_of
from ...domain.ids import as_uuid
from ...domain.jobs.definition import Definition
from ...domain.problems import Conflict
from ...domain.schedule import Schedule
from ..database import Session, columns, once
from ..fires.waiting import add_fires, first_fire

# In the order of `_values`.
_DEFINITION = {
    "name": "text",
    "task": "text",
    "lane": "text",
    "target": "text",
    "method": "text",
    "headers": "text",
    "payload": "bytea",
    "schedule": "text",
    "max_retries": "integer",
    "backoff_initial": "interval",
    "backoff_factor": "float8",
    "backoff_max": "interval",
    "timeout": "interval",
    "overlap": "text",
    "catch_up": "text",
    "deadline": "interval",
    "limit_name": "text",
}
_NAMES = ", ".join(_DEFINITION)
_ARRAYS = ", ".join(f"${n}::{kind}[]" for n, kind in enumerate(_DEFINITION.values(), start=9))
_LABELS = "CASE WHEN j.labels IS NOT NULL THEN ARRAY(SELECT json_array_elements_text(j.labels)) END"

JOB_COLUMNS = f"id::text, tenant, status::text, version, anchor, labels, {_NAMES}"


class NameTaken(Conflict):
    code = "name_taken"


class NewJob(NamedTuple):
    id: str
    tenant: str
    definition: Definition
    paused: bool
    created_at: datetime
    first: datetime
    created_by: str
    traceparent: str | None = None
    is_alert: bool = False


class StoredJob(Struct):
    id: str
    tenant: str
    status: str
    version: int
    anchor: datetime
    definition: Definition

    @property
    def finished(self) -> bool:
        return self.status not in ("SCHEDULED", "PAUSED")


def stored_job(row: Record) -> StoredJob:
    fields = {name: row[name] for name in _DEFINITION}
    fields |= {
        "host": lane_of(fields.pop("lane")).host or None,
        "headers": json.decode(row["headers"] or "{}"),
        "schedule": stored_schedule(row["schedule"]),
        "labels": labels_of(row["labels"] or ()),
    }
    return StoredJob(
        row["id"], row["tenant"], row["status"], row["version"], row["anchor"], Definition(**fields)
    )


@lru_cache(maxsize=16384)
def stored_schedule(text: str) -> Schedule:
    return json.decode(text, type=Schedule)


def label_texts(labels: dict[str, str]) -> list[str]:
    return [f"{key}:{value}" for key, value in labels.items()]


def labels_of(texts: Sequence[str]) -> dict[str, str]:
    return dict(text.split(":", 1) for text in texts)


def _values(lane: str, job: Definition) -> tuple[object, ...]:
    return (
        *(job.name, job.task, lane, job.target, job.method),
        json.encode(job.headers).decode() if job.headers else None,
        job.payload,
        json.encode(job.schedule).decode(),
        *(job.max_retries, job.backoff_initial, job.backoff_factor, job.backoff_max),
        *(job.timeout, job.overlap, job.catch_up, job.deadline, job.limit_name),
    )


def _labels(job: Definition) -> str | None:
    return json.encode(label_texts(job.labels)).decode() if job.labels else None


_INSERTED = {
    "id": "uuid",
    "tenant": "text",
    "at": "timestamptz",
    "status": "text",
    "created_by": "text",
    "traceparent": "text",
    "is_alert": "boolean",
    "labels": "json",
} | _DEFINITION
# These are never NULL, and mostly the same throughout a batch. Then they are sent only once.
_ALIKE = {
    *("tenant", "at", "status", "created_by", "is_alert", "task", "lane", "schedule", "timeout"),
    *("max_retries", "backoff_initial", "backoff_factor", "backoff_max", "overlap", "catch_up"),
}
_PARAMETERS = {name: f"${n}::{kind}[]" for n, (name, kind) in enumerate(_INSERTED.items(), start=1)}
_FILLED = ", ".join(
    f"coalesce({name}, ({array})[1]) AS {name}" if name in _ALIKE else name
    for name, array in _PARAMETERS.items()
)

_INSERT = f"""
WITH added AS (
    INSERT INTO jobs (id, tenant, created_at, updated_at, anchor, status, created_by, traceparent,
                      is_alert, holds_name, labels, {_NAMES})
    SELECT id, tenant, at, at, at, status::job_status, created_by, traceparent,
           is_alert, name IS NOT NULL, {_LABELS}, {_NAMES}
    FROM (SELECT {_FILLED}
          FROM unnest({", ".join(_PARAMETERS.values())}) AS sent ({", ".join(_INSERTED)})) j
    RETURNING id, tenant, labels
)
INSERT INTO job_labels SELECT tenant, unnest(labels), id FROM added WHERE labels IS NOT NULL
"""


async def insert_jobs(session: Session, jobs: Sequence[NewJob]) -> None:
    """Stores jobs with their first fires. Raises `NameTaken`."""
    rows, fires = [], []
    # Inserts of one name wait for each other, so names go in one order.
    for job in sorted(jobs, key=lambda job: (job.definition.name or "", job.tenant)):
        lane = lane_key(job.tenant, job.definition)
        status = "PAUSED" if job.paused else "SCHEDULED"
        rows.append(
            (
                *(job.id, job.tenant, job.created_at, status, job.created_by, job.traceparent),
                *(job.is_alert, _labels(job.definition), *_values(lane, job.definition)),
            )
        )
        fires.append(
            first_fire(job.id, lane, job.definition, job.first, job.created_at, job.paused)
        )
    arrays = [
        once(column) if name in _ALIKE else column
        for name, column in zip(_INSERTED, columns(rows, len(_INSERTED)), strict=True)
    ]
    await _claiming_names(session, _INSERT, arrays)
    await add_fires(session, fires)


_UPDATE = f"""
WITH changed AS (
    UPDATE jobs SET ({_NAMES}) = ({", ".join(f"j.{name}" for name in _DEFINITION)}),
        labels = {_LABELS}, status = j.status::job_status, version = j.version, anchor = j.anchor,
        updated_at = j.at,
        holds_name = j.name IS NOT NULL AND (old.holds_name OR j.name IS DISTINCT FROM old.name)
    FROM unnest($1::uuid[], $2::text[], $3::timestamptz[], $4::text[], $5::integer[],
                $6::timestamptz[], $7::boolean[], $8::json[], {_ARRAYS})
            AS j (id, tenant, at, status, version, anchor, relabelled, labels, {_NAMES}),
        LATERAL (SELECT ctid, name, holds_name, labels FROM jobs WHERE id = j.id LIMIT 1) old
    WHERE jobs.ctid = old.ctid
    RETURNING j.id, j.tenant, j.relabelled, old.labels AS old, jobs.labels AS new
), added AS (
    INSERT INTO job_labels
    SELECT tenant, label, id FROM changed, unnest(new) AS label
    WHERE relabelled AND label <> ALL (coalesce(old, '{{}}'))
)
DELETE FROM job_labels WHERE ctid = ANY (ARRAY(
    SELECT l.ctid FROM changed, unnest(old) AS gone, LATERAL (
        SELECT ctid FROM job_labels
        WHERE tenant = changed.tenant AND label = gone AND job_id = changed.id LIMIT 1) l
    WHERE relabelled AND gone <> ALL (coalesce(new, '{{}}'))))
"""


async def update_jobs(
    session: Session, changes: Sequence[tuple[StoredJob, StoredJob]], now: datetime
) -> None:
    """Replaces locked jobs, each given as it was and as it is to be. Raises `NameTaken`."""
    rows = [
        (
            *(new.id, new.tenant, now, new.status, new.version, new.anchor),
            old.definition.labels != new.definition.labels,
            _labels(new.definition),
            *_values(lane_key(new.tenant, new.definition), new.definition),
        )
        for old, new in changes
    ]
    await _claiming_names(session, _UPDATE, columns(rows, 8 + len(_DEFINITION)))


async def reopen_jobs(session: Session, job_ids: Collection[str]) -> None:
    """Finished jobs that get another fire take their names back, unless a newer job has it."""
    await session.execute(
        """UPDATE jobs j SET status = 'SCHEDULED', finished_at = NULL,
            holds_name = name IS NOT NULL AND id = (
                SELECT id FROM jobs WHERE tenant = j.tenant AND name = j.name
                ORDER BY name DESC, id DESC LIMIT 1
            ) AND NOT EXISTS (
                SELECT FROM jobs WHERE tenant = j.tenant AND name = j.name AND holds_name OFFSET 0)
        WHERE id = ANY ($1::uuid[]) AND status::text IN ('SUCCEEDED', 'FAILED')""",
        list(job_ids),
    )


async def _claiming_names(session: Session, statement: str, arrays: Sequence[object]) -> None:
    try:
        await session.execute(statement, *arrays)
    except asyncpg.UniqueViolationError as error:
        if error.constraint_name != "jobs_holding_names":
            raise
        name = (error.detail or "").rpartition(", ")[2].partition(")")[0]
        raise NameTaken(
            f"an unfinished job is already named `{name}`: choose another name,"
            " or replace that job with PUT",
            field="name",
            value=name,
        ) from None


async def resolve(session: Session, tenant: str, refs: Sequence[str]) -> list[str | None]:
    """The job id for each id or name. A name means its unfinished job, else the newest."""
    names = [ref for ref in refs if as_uuid(ref) is None]
    found = {}
    if names:
        rows = await session.fetch(
            """SELECT n.name, coalesce(
                (SELECT id FROM jobs WHERE tenant = $1 AND name = n.name AND holds_name),
                (SELECT id FROM jobs WHERE tenant = $1 AND name BETWEEN n.name AND n.name
                 ORDER BY name DESC, id DESC LIMIT 1))::text
            FROM unnest($2::text[]) AS n (name)""",
            tenant,
            names,
        )
        found = {row[0]: row[1] for row in rows}
    return [as_uuid(ref) or found[ref] for ref in refs]


async def lock_names(session: Session, tenant: str, names: Collection[str]) -> None:
    """Makes upserts of one name take turns, also while it has no unfinished job to lock."""
    await session.execute(
        """SELECT pg_advisory_xact_lock(hashtext(current_schema || $1), stripe)
        FROM unnest($2::integer[]) AS stripe""",
        tenant,
        sorted({zlib.crc32(name.encode()) % 32 for name in names}),
    )


async def lock_jobs(session: Session, tenant: str, job_ids: Collection[str]) -> list[StoredJob]:
    """Waits for each, in the order of their ids. Other tenants' jobs are left out."""
    rows = await session.fetch(
        f"""SELECT j.* FROM unnest($2::uuid[]) AS wanted (job_id), LATERAL (
            SELECT {JOB_COLUMNS} FROM jobs
            WHERE id = wanted.job_id AND coalesce(tenant = $1, false) FOR NO KEY UPDATE) j""",
        tenant,
        sorted(set(job_ids)),
    )
    return [stored_job(row) for row in rows]


async def lock_free_jobs(session: Session, job_ids: Collection[str]) -> set[str]:
    """Locks those that nobody else holds, and says which."""
    return set(
        await session.fetchval(
            """SELECT ARRAY(SELECT id::text FROM jobs WHERE id = ANY ($1::uuid[])
                            FOR NO KEY UPDATE SKIP LOCKED)""",
            list(job_ids),
        )
    )


async def count_unfinished(session: Session, tenant: str, most: int) -> int:
    """Counts up to `most`, and keeps the tenant's other creations waiting until the commit."""
    await session.execute("SELECT FROM tenants WHERE name = $1 FOR NO KEY UPDATE", tenant)
    count: int = await session.fetchval(
        """SELECT count(*) FROM (SELECT FROM jobs
            WHERE tenant = $1 AND status IN ('SCHEDULED', 'PAUSED') LIMIT $2) unfinished""",
        tenant,
        most,
    )
    return count


async def add_events(
    session: Session, key_id: str, events: Sequence[tuple[str, str, str | None]]
) -> None:
    """Each event is a job id, an action and a detail."""
    await session.execute(
        """INSERT INTO job_events (key_id, job_id, action, detail)
        SELECT $1, * FROM unnest($2::uuid[], $3::text[], $4::text[])""",
        key_id,
        *columns(events, 3),
    )
