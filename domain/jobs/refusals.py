"""How a request about jobs is refused, by a gateway and by the fake for tests alike."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus

from msgspec.structs import replace

from ..callers import Call, Versions
from ..models import Mistake, ProblemDetails
from ..problems import Conflict, Invalid, Mistakes, NotFound, Problem, VersionMismatch, quoted
from ..reading.fields import fields_of
from ..requests import LONGEST_WAIT_SECONDS, JobRequest
from ..timing.durations import Duration, parse_duration
from .checks import check_name
from .job import StoredJob

MAX_IDEMPOTENCY_KEY = 255

_QUOTED_KEY = re.compile(r'"([^"]+)"')
_VERSION_TAG = re.compile(r'(?:W/)?"?([0-9]{1,9})"?')


class NameTaken(Conflict):
    code = "name_taken"


def name_taken(name: str) -> NameTaken:
    return NameTaken(
        f"an unfinished job is already named `{name}`: choose another name,"
        " or replace that job with PUT",
        field="name",
        value=name,
    )


def job_finished(job: StoredJob) -> Conflict:
    return Conflict(f"the job is {job.status}: create a new one", code="job_finished")


def job_followed(job_id: str, follower_id: str) -> Conflict:
    return Conflict(
        f"the job {job_id} cannot become recurring while others wait for it, such as"
        f" {follower_id}: cancel those, or create another job",
        code="job_followed",
        field="schedule",
    )


def key_reused(key: str) -> Invalid:
    return Invalid(
        f"the idempotency key {quoted(key)} was used for another request: use a new key",
        code="idempotency_key_reused",
    )


def no_such(kind: str, ref: str) -> NotFound:
    return NotFound(f"there is no {kind} {quoted(ref)}")


def check_version(call: Call, job: StoredJob | None) -> None:
    check_conditions(call, "job", exists=job is not None, version=job.version if job else None)


def check_conditions(call: Call, kind: str, *, exists: bool, version: int | None = None) -> None:
    """`If-Match` and `If-None-Match`. Only `*` matches what has no version."""

    def matches(versions: Versions) -> bool:
        return exists and (versions == "*" or version in versions)

    found = f"is at version {version}" if version else "exists" if exists else "does not exist"
    if call.if_match is not None and not matches(call.if_match):
        raise VersionMismatch(f"the {kind} {found}, not what `If-Match` expects: read it again")
    if call.if_none_match is not None and matches(call.if_none_match):
        raise VersionMismatch(
            f"the {kind} {found}, which `If-None-Match` rules out: to change it, leave that out"
        )


def named(request: JobRequest, name: str) -> JobRequest:
    """The request that puts the job of this name."""
    name = check_name(name, "name")
    if isinstance(request.name, str) and check_name(request.name, "name") != name:
        raise Invalid(
            f"`name` differs from `{name}`, the name being put: leave it out", field="name"
        )
    return replace(request, name=name)


def names_to_put(requests: Sequence[JobRequest], *, batch: bool) -> list[str]:
    names: dict[str, None] = {}
    mistakes = Mistakes()
    for number, request in enumerate(requests):
        try:
            if not isinstance(request.name, str):
                raise Invalid("a job that is put needs a `name`", field="name")
            if (name := check_name(request.name, "name")) in names:
                raise Invalid(f"the name `{name}` is given twice", field="name")
            names[name] = None
        except Problem as problem:
            mistakes.add(problem.in_job(number) if batch else problem)
    mistakes.refuse()
    return list(names)


@contextmanager
def finding_the_job(batch: Sequence[JobRequest]) -> Iterator[None]:
    """Postgres refuses a batch for a name or a limit, and does not say which job has it."""
    try:
        yield
    except Problem as problem:
        if problem.value and (field := fields_of(JobRequest).get(problem.field or "")):
            values = [str(getattr(job, field.attribute)).strip() for job in batch]
            if problem.value in values:
                problem.within(f"jobs[{values.index(problem.value)}]")
        raise


def wait_seconds(wait: Duration | None) -> float:
    if wait is None:
        return 0
    if (seconds := parse_duration(wait, "wait").total_seconds()) > LONGEST_WAIT_SECONDS:
        raise Invalid(
            f"`wait` can be {LONGEST_WAIT_SECONDS}s at most: to wait longer, ask again",
            field="wait",
        )
    return seconds


def idempotency_key_in(header: str | None) -> str | None:
    if header is None:
        return None
    key = header.strip(" \t")
    if quoted := _QUOTED_KEY.fullmatch(key):
        key = quoted[1]
    if not 0 < len(key) <= MAX_IDEMPOTENCY_KEY or not key.isprintable():
        raise Invalid(
            f"`Idempotency-Key` must have 1 to {MAX_IDEMPOTENCY_KEY} printable characters:"
            " a UUID is a good choice"
        )
    return key


def versions_in(header: str | None) -> Versions | None:
    """A tag that is not ours matches no version. Weak ones count: proxies weaken what they zip."""
    if header is None:
        return None
    if header.strip() == "*":
        return "*"
    tags = (_VERSION_TAG.fullmatch(tag.strip()) for tag in header.split(","))
    return frozenset(int(tag[1]) for tag in tags if tag)


def details_of(problem: Problem, status: int) -> ProblemDetails:
    # A message may quote what was sent, and half a surrogate pair cannot be written as JSON.
    errors = [
        Mistake(each.field, each.code, each.detail.encode(errors="backslashreplace").decode())
        for each in problem.errors
    ]
    first, title = errors[0], HTTPStatus(status).phrase
    return ProblemDetails(
        "about:blank", title, status, first.code, first.detail, first.field, errors
    )
