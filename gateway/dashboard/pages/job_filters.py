"""The filters of a list of jobs: as a query, as an address and in words."""

from collections.abc import Sequence
from typing import NamedTuple, Self
from urllib.parse import urlencode

from ....domain.jobs.search import JobSearch
from ....domain.problems import Invalid
from ....domain.reading.decoding import decode_query
from ..formats import status
from ..visit import Fields, address

REASONS = {
    "worker": "a worker",
    "capacity": "a free slot",
    "limit": "its limit",
    "hold": "a hold to be lifted",
    "previousRun": "the previous run",
    "retry": "a retry",
    "jobs": "other jobs",
}

# Each completes "a job that …".
_WORDS = {
    "nameContains": "has “{}” in its name",
    "namePrefix": "has a name that starts with “{}”",
    "status": "has the status {}",
    "waitingFor": "waits for {}",
    "waiting": "waits",
    "failing": "is failing",
    "overdue": "has an attempt that will not stop",
    "lastRunStatus": "has a last run that is {}",
    "type": "has the task {}",
    "limitName": "is under the limit {}",
    "label": "has the label {}",
    "startTime": "was created at {} or later",
    "endTime": "was created before {}",
    "order": "is listed by {}",
}
_OTHER_WORDS = {
    ("waitingFor", "any"): "is due and has not started",
    ("waiting", "false"): "does not wait",
    ("failing", "false"): "is not failing",
    ("overdue", "false"): "has no attempt that will not stop",
    ("order", "name"): "has a name",
    ("order", "nextRunAt"): "has a next time",
    ("order", "createdAt"): "is listed newest first",
}

Pairs = Sequence[tuple[str, str]]


class JobFilters(NamedTuple):
    """Pairs and not a mapping, since `label` may be repeated."""

    pairs: Pairs

    @classmethod
    def of(cls, fields: Fields, names: Sequence[str] = tuple(_WORDS)) -> Self:
        return cls([(name, value) for name in names for value in dict.fromkeys(fields.all(name))])

    def search(self, **more: str | Sequence[str] | None) -> JobSearch:
        return decode_query(self._query(more).encode(), JobSearch)

    def address(self, path: str, **more: str | Sequence[str] | None) -> str:
        query = self._query(more)
        return f"{address(path)}?{query}" if query else address(path)

    def without(self, name: str, value: str) -> "JobFilters":
        return JobFilters([pair for pair in self.pairs if pair != (name, value)])

    def words(self, name: str, value: str) -> str:
        if name in ("waiting", "failing", "overdue", "waitingFor", "order"):
            value = self._as_read(name, value)
        if name in ("status", "lastRunStatus"):
            value = status(value).lower()
        shown = REASONS.get(value, value) if name == "waitingFor" else value
        return _OTHER_WORDS.get((name, value)) or _WORDS[name].format(shown)

    def _as_read(self, name: str, value: str) -> str:
        """A value has several spellings, and the words must follow its meaning."""
        try:
            read = JobFilters([(name, value)]).search()
        except Invalid:
            return value
        meant = getattr(read, "waiting_for" if name == "waitingFor" else name)
        return str(meant).lower() if isinstance(meant, bool) else str(meant)

    def _query(self, more: dict[str, str | Sequence[str] | None]) -> str:
        given = [(name, value) for name, value in more.items() if value]
        return urlencode([*self.pairs, *given], doseq=True)
