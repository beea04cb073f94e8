"""Answers a client's requests from the fake's timetable, by the rules that a gateway follows."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

from msgspec import UNSET, json
from msgspec.structs import asdict

from ...client.calls import Request, Response
from ...domain.callers import Call, Caller
from ...domain.firing.changes import Change, asks_for_more, change_of, first_time
from ...domain.ids import JobIds
from ...domain.jobs import refusals
from ...domain.jobs.checks import parse_labels
from ...domain.jobs.definition import Definition
from ...domain.jobs.given import WHOLE, given_in
from ...domain.jobs.job import StoredJob
from ...domain.jobs.predecessors import Predecessor, Predecessors
from ...domain.jobs.validation import define
from ...domain.models import Batch, Job, Page, Run
from ...domain.problems import Mistakes, Problem
from ...domain.reading.decoding import decode, decode_query
from ...domain.requests import BatchRequest, JobQuery, JobRequest, RunQuery, WaitQuery
from .records import KeptJob
from .timetable import Timetable

T = TypeVar("T")

_CALLER = Caller(tenant="test", key_id="test")
_FILTERS = {"limit", "cursor", "status"}


class NotSimulated(Problem):
    status = 501
    code = "not_simulated"

    def __init__(self, what: str) -> None:
        super().__init__(f"the fake does not simulate {what}: test that against `tickwheel dev`")


class Api:
    def __init__(self, table: Timetable) -> None:
        self._table = table
        self._ids = JobIds()
        self._answers: dict[str, tuple[bytes, Batch]] = {}  # by idempotency key

    def answer(self, request: Request) -> Response:
        try:
            return Response(200, None, json.encode(self._route(request)))
        except Problem as problem:
            details = refusals.details_of(problem, problem.status)
            return Response(problem.status, None, json.encode(details))

    def waits_for(self, request: Request) -> tuple[KeptJob, float] | None:
        """The job and the seconds, if the request is a wait that `answer` would not refuse."""
        if not request.waits and request.whole_wait is None:
            return None
        path, query = _parts(request)
        try:
            seconds = request.whole_wait
            if seconds is None:
                seconds = refusals.wait_seconds(decode_query(query, WaitQuery).wait)
            return self._job(path[1]), seconds
        except Problem:
            return None

    def view(self, job: KeptJob) -> Job:
        return job.view(self._table.now, self._table.tasks)

    def _route(self, request: Request) -> object:
        (path, query), body = _parts(request), request.body or b""
        key = refusals.idempotency_key_in(request.headers.get("Idempotency-Key"))
        call = Call(_CALLER, key, refusals.versions_in(request.headers.get("If-Match")))
        match request.method, *path:
            case "POST", "jobs":
                return self._once(call, [decode(body, JobRequest)], batch=False).items[0]
            case (("POST" | "PUT") as method, "jobs", "batch"):
                with refusals.finding_the_job(requests := decode(body, BatchRequest).jobs):
                    if method == "POST":
                        return self._once(call, requests, batch=True)
                    return self._write(call, requests, put=True, batch=True)
            case "PUT", "jobs", name:
                wanted = refusals.named(decode(body, JobRequest), name)
                return self._write(call, [wanted], put=True, batch=False).items[0]
            case "PATCH", "jobs", ref:
                return self._update(call, self._job(ref), decode(body, JobRequest))
            case "POST", "jobs", ref, (("pause" | "resume") as verb):
                return self._update(call, self._job(ref), JobRequest(paused=verb == "pause"))
            case "DELETE", "jobs", ref if b"erase" not in query:
                refusals.check_version(call, (job := self._job(ref)).stored)
                if not job.stored.finished:
                    self._table.cancel(job)
                return self.view(job)
            case "GET", "jobs", ref:
                if request.whole_wait is None:
                    refusals.wait_seconds(decode_query(query, WaitQuery).wait)
                return self.view(self._job(ref))
            case "GET", "jobs":
                jobs = list(self._table.jobs.values())
                return _page(jobs, self.view, decode_query(query, JobQuery))
            case "GET", "jobs", ref, "runs":
                return _page(self._job(ref).runs, lambda run: run, decode_query(query, RunQuery))
        raise NotSimulated(f"`{request.method} /v1/{request.url.partition('/v1/')[2]}`")

    def _job(self, ref: str) -> KeptJob:
        if job := self._table.find(ref):
            return job
        raise refusals.no_such("job", ref)

    def _once(self, call: Call, requests: list[JobRequest], *, batch: bool) -> Batch:
        key = call.idempotency_key
        assert key is not None  # a client makes one up
        asked = json.encode((batch, requests), order="deterministic")
        if key not in self._answers:
            self._answers[key] = asked, self._write(call, requests, put=False, batch=batch)
        if self._answers[key][0] != asked:
            raise refusals.key_reused(key)
        return self._answers[key][1]

    def _write(self, call: Call, requests: list[JobRequest], *, put: bool, batch: bool) -> Batch:
        """All or none: the timetable changes only when every job has been checked."""
        table, now, found = self._table, self._table.now, Mistakes()
        names = refusals.names_to_put(requests, batch=batch) if put else None
        predecessors, (_, ids) = self._predecessors(requests), self._ids.take(now, len(requests))
        new, changes = [], []
        for number, request in enumerate(requests):
            try:
                kept = table.find(names[number]) if names else None
                refusals.check_version(call, old := kept.stored if kept else None)
                base = old.definition if old else None
                job = predecessors.bind(define(request, base), base.after if base else None)
                if old is None or (old.finished and asks_for_more(old, job)):
                    stored = StoredJob(ids[number], _CALLER.tenant, "SCHEDULED", 1, now, job)
                    if request.paused is True:
                        stored.status = "PAUSED"
                    new.append((stored, first_time(job, now, stored.id)))
                else:
                    ids[number] = old.id
                    if not old.finished and (change := self._change(old, job, request, put=True)):
                        changes.append(change)
                predecessors.add(ids[number], job)
            except Problem as problem:
                found.add(problem.in_job(number) if batch else problem)
        found.refuse()
        self._check_free([stored.definition.name for stored, _ in new])
        for change in changes:
            table.change(change)
        for stored, first in new:
            table.add(stored, first)
        return Batch(items=[self.view(table.jobs[job_id]) for job_id in ids])

    def _update(self, call: Call, job: KeptJob, request: JobRequest) -> Job:
        refusals.check_version(call, old := job.stored)
        if old.status == "FAILED" and request.paused is UNSET:
            raise NotSimulated("an edit of a failed job")
        if old.finished:
            raise refusals.job_finished(old)
        new = define(request, old.definition, patch=True)
        new = self._predecessors([request]).bind(new, old.definition.after)
        if change := self._change(old, new, request, put=False):
            self._check_free([new.name] if new.name != old.definition.name else [])
            self._table.change(change)
        return self.view(job)

    def _change(
        self, old: StoredJob, new: Definition, request: JobRequest, *, put: bool
    ) -> Change | None:
        for other in self._table.jobs[old.id].followers:
            if other.follower and new.schedule.recurring:
                raise refusals.job_followed(old.id, other.stored.id)
        given = WHOLE if put else given_in(request)
        paused = None if request.paused is UNSET else request.paused
        return change_of(old, new, given, paused, self._table.now, put=put)

    def _check_free(self, names: list[str | None]) -> None:
        seen = set()
        for name in filter(None, names):
            if name in seen or ((job := self._table.find(name)) and not job.stored.finished):
                raise refusals.name_taken(name)
            seen.add(name)

    def _predecessors(self, requests: list[JobRequest]) -> Predecessors:
        known = {}
        for ref in {ref for request in requests if request.after for ref in request.after.jobs}:
            if job := self._table.find(ref):
                it, ending = job.stored, job.stored.status if job.stored.finished else None
                one_off = not it.definition.schedule.recurring
                known[ref] = Predecessor(it.id, it.definition.name, one_off, it.status, ending)
        return Predecessors(known, [r.name.strip() for r in requests if isinstance(r.name, str)])


def _page(
    rows: Sequence[T], show: Callable[[T], Job | Run], query: JobQuery | RunQuery
) -> Page[Any]:
    """From the last row backwards, so that rows which are added meanwhile move no cursor."""
    known = _FILTERS | {"type", "label"} if isinstance(query, JobQuery) else _FILTERS
    for name, value in asdict(query).items():
        if value not in (None, (), []) and name not in known:
            raise NotSimulated(f"`{name}` in this list")
    labels, items = parse_labels(query.label).items(), []
    for place in reversed(range(int(query.cursor or len(rows)))):
        item = show(rows[place])
        is_like = query.status in (None, item.status) and query.type in (None, item.type)
        if is_like and labels <= getattr(item, "labels", {}).items():
            items.append(item)
        if len(items) == query.limit and place:
            return Page(items=items, next_cursor=str(place))
    return Page(items=items, next_cursor=None)


def _parts(request: Request) -> tuple[list[str], bytes]:
    path, _, query = request.url.partition("/v1/")[2].partition("?")
    return unquote(path).split("/"), query.encode()
