"""The jobs that a list is about, as ranges of the indexes that lead to them."""

from typing import NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ...domain.ids import creation_time, first_job_id_at
from ..statements import Parameters
from .conditions import JobFilter, all_of
from .orders import BY_NAME, FIRST_ID, LAST_ID, Place

# The filters that choose among the groups of `jobs_by_group`.
GROUP = ("status", "task", "last_status")


class Scope(NamedTuple):
    tenant: str
    wanted: JobFilter
    label: str | None  # the rarest of the wanted ones
    only_scheduled: bool
    lanes: list[str] | None = None  # all that have fires, if they are few

    def lane_bounds(self) -> dict[str, str]:
        task = self.wanted.task
        low, high = lanes_of_tenant(f"{self.tenant} {task}" if task else self.tenant)
        return {"low": low, "high": high}

    def lane_parameters(self, p: Parameters) -> dict[str, str]:
        return {name: p(bound, "text") for name, bound in self.lane_bounds().items()}

    def created(self, p: Parameters, column: str, before: str) -> str:
        """A condition on job ids, which tell when their jobs were created."""
        start, end = self.wanted.start, self.wanted.end
        low = p(first_job_id_at(start) if start else FIRST_ID, "uuid")
        high = p(min(before, first_job_id_at(end)) if end else before, "uuid")
        return f"{column} >= {low} AND {column} < {high}"

    def labelled(self, p: Parameters, before: str = LAST_ID) -> str:
        return f"""SELECT job_id FROM job_labels WHERE tenant = {p(self.tenant, "text")}
            AND label = {p(self.label, "text")} AND {self.created(p, "job_id", before)}"""

    def named(self, p: Parameters, after: Place = BY_NAME.start) -> str:
        prefix = self.wanted.name_prefix or ""
        name, job_id = BY_NAME.values(p, max(after, (prefix, FIRST_ID)))
        return f"""SELECT name, id AS job_id FROM jobs WHERE tenant = {p(self.tenant, "text")}
            AND (name, id) > ({name}, {job_id}) AND name < {p(prefix + "~", "text")}"""

    def grouped(self, p: Parameters, most: str, before: str = LAST_ID, also: str = "true") -> str:
        """Jumps through the groups of `jobs_by_group` or `jobs_failing`, to the newest of each."""
        wanted, owner = self.wanted, p(self.tenant, "text")
        own = "last_attempt_failed AND tenant || ''" if wanted.failing else "tenant"
        step = f"""SELECT status, task, last_status FROM jobs WHERE {own} = {owner} {{}}
            ORDER BY status, task, last_status LIMIT 1"""
        following = "AND (status, task, last_status) > (g.status, g.task, g.last_status)"
        statuses = wanted.wait.statuses if wanted.wait else "status = 'SCHEDULED'"
        chosen = [statuses] if self.only_scheduled else []
        for column in GROUP:
            if value := getattr(wanted, column):
                chosen.append(f"{column}::text = {p(value, 'text')}")
        bounds = []
        if before != LAST_ID:
            at = p(creation_time(before), "timestamptz")
            bounds.append(f"AND (created_at, id) < ({at}, {p(before, 'uuid')})")
        if wanted.start:
            bounds.append(f"AND created_at >= {p(wanted.start, 'timestamptz')}")
        if wanted.end:
            bounds.append(f"AND created_at < {p(wanted.end, 'timestamptz')}")
        return f"""WITH RECURSIVE groups AS (
                ({step.format("")})
                UNION ALL SELECT n.* FROM groups g, LATERAL ({step.format(following)}) n
            )
            SELECT id AS job_id FROM (SELECT * FROM groups WHERE {all_of(chosen)}) g, LATERAL (
                SELECT id FROM jobs
                WHERE {own} = {owner} AND status = g.status AND task = g.task
                  AND last_status = g.last_status {" ".join(bounds)} AND {also}
                ORDER BY created_at DESC, id DESC LIMIT {most}) newest"""
