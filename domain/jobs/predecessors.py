"""The jobs that a job may follow, and how the names in its `after` are bound to their ids."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ..ids import as_uuid
from ..models import After, JobStatus
from ..problems import Invalid, Mistakes, quoted
from ..requests import AfterRequest
from .checks import check_name
from .definition import Definition


class Predecessor(NamedTuple):
    id: str
    name: str | None
    is_one_off: bool
    status: JobStatus = "SCHEDULED"
    ending: JobStatus | None = None  # its first


def check_after(request: AfterRequest) -> After:
    """Its jobs are ids and names, until they are bound."""
    found = Mistakes()
    jobs = [
        as_uuid(job) or found.of(check_name, job, f"after.jobs[{number}]") or ""
        for number, job in enumerate(request.jobs)
    ]
    found.refuse()
    return After(jobs=jobs, when=request.when)


def check_followable(job: Predecessor | None, ref: str, field: str) -> Predecessor:
    if job is None:
        raise Invalid(
            f"`{field}`: there is no job {quoted(ref)}; create it first, or earlier in the batch",
            code="unknown_job",
            field=field,
        )
    if not job.is_one_off:
        raise Invalid(
            f"`{field}`: the job {quoted(ref)} is recurring, and only a one-off can be followed",
            field=field,
        )
    return job


class Predecessors:
    """What the jobs of one request may follow: stored jobs, and those before them in the batch."""

    def __init__(self, stored: Mapping[str, Predecessor], names: Collection[str] = ()) -> None:
        """`stored` has them by the ids and names that the request uses. `names` are the batch's."""
        self._known = dict(stored) | {job.id: job for job in stored.values()}
        self._coming = set(names)
        self.stored_ids = {job.id for job in stored.values()}

    def add(self, job_id: str, job: Definition) -> None:
        """The next job of the batch."""
        if job.name in self._coming:
            self._coming.remove(job.name)
            now = Predecessor(job_id, job.name, not job.schedule.recurring)
            if stored := self._known.get(job_id):
                now = now._replace(status=stored.status, ending=stored.ending)
            self._known[job.name] = self._known[job_id] = now

    def bind(self, job: Definition, earlier: After | None = None) -> Definition:
        """With ids in its `after`. If they are those of `earlier`, they need not exist any more."""
        if job.after is None or (earlier and _is_same(job.after, earlier)):
            return job if job.after is None else replace(job, after=earlier)
        found = Mistakes()
        ids = [found.of(self._id_of, number, ref) or "" for number, ref in enumerate(job.follows)]
        found.refuse()
        after = After(jobs=list(dict.fromkeys(ids)), when=job.after.when)
        return replace(job, after=earlier if earlier and _is_same(after, earlier) else after)

    def unfinished(self, job: Definition) -> list[str]:
        """The names or ids of those that a bound job has to wait for."""
        return [p.name or p.id for p in map(self._known.__getitem__, job.follows) if not p.ending]

    def warnings(self, job: Definition) -> list[str]:
        for p in map(self._known.__getitem__, job.follows):
            if p.ending not in (None, p.status):
                return [
                    f"the job `{p.name or p.id}` ended as {p.ending} before it was run again,"
                    " and `after` goes by that first ending: leave it out, or follow a new job"
                ]
        return []

    def _id_of(self, number: int, ref: str) -> str:
        job, field = self._known.get(ref), f"after.jobs[{number}]"
        # Else a batch in the wrong order would follow the jobs of its last run, which are done.
        if ref in self._coming and (job is None or job.ending):
            raise Invalid(
                f"`{field}`: the job {quoted(ref)} must come before its follower in the batch,"
                " and no job can follow itself",
                code="unknown_job",
                field=field,
            )
        return check_followable(job, ref, field).id


def _is_same(one: After, other: After) -> bool:
    return one.when == other.when and set(one.jobs) == set(other.jobs)
