"""What a list of jobs can be filtered by, and each filter as a condition in SQL.

The conditions are built at run time. Users' text goes into them only as parameters.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ..statements import Parameters, statements_of

SQL = statements_of(__file__)


class Wait(NamedTuple):
    reason: str  # that of a job's `waiting`, or `any` for a due fire that has not started
    tenant: str
    served: Sequence[str]  # the tasks that have a live executor

    @property
    def is_due(self) -> bool:
        return self.reason not in ("retry", "jobs")

    @property
    def statuses(self) -> str:
        """As a condition on `jobs`. A paused job has a due fire after a trigger."""
        return "status IN ('SCHEDULED', 'PAUSED')" if self.is_due else "status = 'SCHEDULED'"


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
    wait: Wait | None = None
    ids: Sequence[str] = ()
    overdue: bool | None = None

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
    if wanted.wait:
        # A paused job's other fires wait for nothing but the resume.
        triggered = "state IN ('pending', 'leased') AND started_at IS NULL AND due_at <= now()"
        conditions += [
            wanted.wait.statuses,
            f"""(status = 'SCHEDULED'
                OR EXISTS (SELECT FROM fires WHERE job_id = jobs.id AND {triggered} OFFSET 0))""",
            _job_waits(p, wanted.wait),
        ]
    if wanted.overdue is not None:
        own = {column: f"jobs.{column}" for column in ("id", "timeout", "updated_at")}
        overdue = SQL["runs_on"].filled(**own)
        conditions.append(f"({overdue.text}) = {p(wanted.overdue, 'boolean')}")
    return all_of(conditions)


def _job_waits(p: Parameters, wait: Wait) -> str:
    if wait.reason == "any":
        due = f"{fire_waits()} AND due_at <= now()"
        return f"EXISTS (SELECT FROM fires WHERE job_id = jobs.id AND {due} OFFSET 0)"
    low, high = (p(bound, "text") for bound in lanes_of_tenant(wait.tenant))
    reason = SQL["waiting_reason"].filled(
        served=p(wait.served, "text[]"),
        # It names nothing of the job, and so runs once for all.
        leases=SQL["leases_by_rule"].filled(low=low, high=high).text,
        job_id="jobs.id",
        job_lane="jobs.lane",
        **{column: f"jobs.{column}" for column in ("tenant", "task", "limit_name")},
    )
    return f"({reason.text}) = {p(wait.reason, 'text')}"


def lane_matches(p: Parameters, wanted: JobFilter) -> str:
    """As much of `matches` as a fire's lane tells at a glance. The task is left to its bounds."""
    conditions, limit = [], "split_part(lane, ' ', 4)"
    if wanted.limit_name:
        conditions.append(f"{limit} = {p(wanted.limit_name, 'text')}")
    if (wait := wanted.wait) and wait.reason in ("worker", "limit", "capacity"):
        served = f"split_part(lane, ' ', 2) = ANY ({p(wait.served, 'text[]')})"
        conditions.append(f"NOT ({served})" if wait.reason == "worker" else served)
        if wait.reason == "limit":
            conditions.append(f"{limit} <> ''")
    elif wait and wait.reason == "hold":
        held = f"ARRAY(SELECT task FROM holds WHERE tenant = {p(wait.tenant, 'text')})"
        conditions.append(f"{held} && ARRAY['*', split_part(lane, ' ', 2)]")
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
