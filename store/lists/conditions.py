"""What a list of jobs can be filtered by, and each filter as a condition in SQL.

The conditions are built at run time. Users' text goes into them only as parameters.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..statements import Parameters


class JobFilter(NamedTuple):
    status: str | None = None
    task: str | None = None
    last_status: str | None = None
    labels: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None
    name_prefix: str | None = None
    name_part: str | None = None  # in lower case
    limit_name: str | None = None
    failing: bool | None = None
    # Whether a fire that has just fallen due waits depends on workers and limits. Such a job passes
    # for either value, and the caller decides.
    waiting: bool | None = None

    def has_only(self, *fields: str) -> bool:
        return all(getattr(self, name) in (None, (), []) for name in {*self._fields} - {*fields})


def matches(p: Parameters, wanted: JobFilter) -> str:
    """All the filters, as a condition on `jobs` that no index can serve."""
    conditions = [own_columns_match(p, wanted)]
    if wanted.status in ("SCHEDULED", "CLAIMED", "RUNNING"):
        leased = "SELECT FROM fires WHERE job_id = jobs.id AND fence IS NOT NULL {} OFFSET 0"
        running = leased.format("AND started_at IS NOT NULL")
        conditions.append(
            f"""CASE WHEN NOT EXISTS ({leased.format("")}) THEN 'SCHEDULED'
                WHEN EXISTS ({running}) THEN 'RUNNING' ELSE 'CLAIMED'
            END = {p(wanted.status, "text")}"""
        )
    if wanted.waiting is not None:
        due_by = "now()" if wanted.waiting else "now() - interval '1s'"
        waits = f"""status = 'SCHEDULED' AND (
            EXISTS (SELECT FROM fires WHERE job_id = jobs.id AND {fire_waits(due_by)} OFFSET 0)
            OR EXISTS (
                SELECT FROM followers WHERE tenant = jobs.tenant AND job_id = jobs.id OFFSET 0))"""
        conditions.append(waits if wanted.waiting else f"NOT ({waits})")
    return all_of(conditions)


def own_columns_match(p: Parameters, wanted: JobFilter) -> str:
    """As much of `matches` as a job's own row can tell."""
    conditions = [name_matches(p, wanted)]
    if wanted.status:
        stored = "SCHEDULED" if wanted.status in ("CLAIMED", "RUNNING") else wanted.status
        conditions.append(f"status::text = {p(stored, 'text')}")
    if wanted.task:
        conditions.append(f"task = {p(wanted.task, 'text')}")
    if wanted.last_status:
        conditions.append(f"last_status::text = {p(wanted.last_status, 'text')}")
    if wanted.labels:
        conditions.append(f"labels @> {p(wanted.labels, 'text[]')}")
    if wanted.start:
        conditions.append(f"created_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        conditions.append(f"created_at < {p(wanted.end, 'timestamptz')}")
    if wanted.limit_name:
        conditions.append(f"limit_name = {p(wanted.limit_name, 'text')}")
    if wanted.failing is not None:
        conditions.append(f"last_attempt_failed = {p(wanted.failing, 'boolean')}")
    return all_of(conditions)


def name_matches(p: Parameters, wanted: JobFilter) -> str:
    conditions = []
    if wanted.name_prefix is not None:
        conditions.append(f"starts_with(name, {p(wanted.name_prefix, 'text')})")
    if wanted.name_part:
        conditions.append(f"strpos(lower(name), {p(wanted.name_part, 'text')}) > 0")
    return all_of(conditions)


def fire_waits(due_by: str = "now()") -> str:
    """A condition on `fires`: it has not started, and is due or has been tried."""
    due = f"state <> 'paused_head' AND due_at <= {due_by}"
    return all_of(["started_at IS NULL", f"(attempts > 0 OR {due})"])


def all_of(conditions: Sequence[str]) -> str:
    return f"coalesce({' AND '.join(conditions) or 'true'}, false)"
