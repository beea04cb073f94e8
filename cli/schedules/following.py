"""Compares an entry's `after`, which has names, with a job's, which has the ids of its day."""

from collections.abc import Mapping

from ...domain.jobs.definition import Definition
from ...domain.jobs.predecessors import Predecessor, check_followable
from ...domain.models import After, Job
from ...domain.problems import Invalid, Mistakes


class Following:
    """It is told what becomes of each entry, in an order in which predecessors come first."""

    def __init__(self, jobs: Mapping[str, Job], entries: Mapping[str, bool]) -> None:
        """`jobs` are the server's, by name and by id. `entries` say whether they recur."""
        self._jobs = jobs
        self._recurs = entries
        self.created: set[str] = set()
        self.left_out: set[str] = set()

    def is_same(self, job: Job, wanted: After | None) -> bool:
        """Whether the entry names what the job follows, though a name may have moved on since."""
        if job.after is None or wanted is None:
            return job.after == wanted
        refs = set(wanted.jobs)
        labels = [job_id if job_id in refs else self._name(job_id) for job_id in job.after.jobs]
        gone = [label for label in labels if label not in refs and label not in self._jobs]
        # The name of a job that is gone cannot be read. It leads nowhere now, or to a later job.
        others = [self._jobs.get(ref) for ref in refs.difference(labels)]
        return (
            job.after.when == wanted.when
            and refs.issuperset(set(labels).difference(gone))
            and len(others) == len(gone)
            and all(other is None or other.job_id > job.job_id for other in others)
        )

    def is_outdated(self, job: Job, wanted: Definition) -> bool:
        """Whether the file's jobs that a finished follower followed have made way for new ones."""
        ids = set(job.after.jobs if job.after else ())
        return any(
            ref in self.created or (ref in self._jobs and self._jobs[ref].job_id not in ids)
            for ref in wanted.follows
            if ref in self._recurs
        )

    def lacks_a_predecessor(self, wanted: Definition) -> bool:
        return any(ref in self.left_out and ref not in self._jobs for ref in wanted.follows)

    def check_new(self, wanted: Definition) -> None:
        found = Mistakes()
        for number, ref in enumerate(wanted.follows):
            field = f"after.jobs[{number}]"
            if ref in self._recurs:
                one_off = not self._recurs[ref]
            elif job := self._jobs.get(ref):
                one_off = not job.schedule.recurring
            else:
                detail = f"`after`: there is no job `{ref}`, in this file or on the server"
                found.add(Invalid(detail, field=field))
                continue
            found.of(check_followable, Predecessor(ref, ref, one_off), ref, field)
        found.refuse()

    def check_kept(self, job: Job, wanted: Definition) -> None:
        """An unfinished job goes on following what it follows."""
        advice = f"`after` cannot be edited, so cancel `{job.name}` and apply the file again"
        if not self.is_same(job, wanted.after):
            raise Invalid(f"`after` differs from the unfinished job's: {advice}", field="after")
        for name in map(self._name, job.after.jobs if job.after else ()):
            if name in self.created:
                raise Invalid(
                    f"`{name}` would be created anew, while `{job.name}` follows the old one:"
                    f" {advice}",
                    field="after",
                )

    def _name(self, job_id: str) -> str:
        return (job_id in self._jobs and self._jobs[job_id].name) or job_id
