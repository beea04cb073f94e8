"""What HTTP and NATS requests share: their headers, and how a result or a problem is answered."""

import logging
import re
from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from msgspec import Struct

from ..config.telemetry import request_span
from ..domain.callers import Answer, Call, Caller, Versions
from ..domain.models import Job, Mistake, ProblemDetails
from ..domain.problems import Invalid, Problem, Unauthorized
from .routes import Asked, Route, Upserted
from .service.service import Service
from .service.waits import Departure

log = logging.getLogger(__name__)

MAX_IDEMPOTENCY_KEY = 255

_QUOTED_KEY = re.compile(r'"([^"]+)"')
_VERSION_TAG = re.compile(r'(?:W/)?"?([0-9]{1,9})"?')


class Reply(Struct, gc=False):
    status: int
    value: object
    headers: dict[str, str]


async def authenticate(service: Service, headers: Mapping[str, str]) -> Caller:
    """Here and below, the names in `headers` are in lower case."""
    match headers.get("authorization", "").split():
        case [scheme, key] if scheme.lower() == "bearer":
            return await service.authenticate(key)
        case [key] if key.lower() != "bearer":
            return await service.authenticate(key)
    raise Unauthorized("no API key was given: send the header `Authorization: Bearer <key>`")


async def perform(
    service: Service,
    route: Route,
    caller: Caller,
    headers: Mapping[str, str],
    ref: str,
    query: Struct,
    body: Struct,
    departure: Departure,
) -> Reply:
    if route.method == "GET":
        asked = Asked(Call(caller), ref, query, body, departure)
        return _reply(route, await route.work(service, asked))
    key = _idempotency_key(headers.get("idempotency-key")) if route.idempotent else None
    expected = _versions(headers.get("if-match")) if route.conditional else None
    refused = _versions(headers.get("if-none-match")) if route.conditional else None
    with request_span(f"{route.method} {route.path}", headers.get("traceparent")) as traceparent:
        call = Call(caller, key, expected, traceparent, refused)
        return _reply(route, await route.work(service, Asked(call, ref, query, body, departure)))


def refusal(error: Exception, request: str) -> Reply:
    """Whatever is not a Problem is a bug: it is logged, and the caller learns nothing of it."""
    if isinstance(error, Problem):
        errors = [_mistake(each.field, each.code, each.detail) for each in error.errors]
        return _problem_reply(error.status, errors, error.retry_after)
    log.error("%s failed", request, exc_info=error)
    detail = "Tickwheel failed on this request: the node's log has the cause"
    return problem_reply(Problem.status, Problem.code, detail)


def problem_reply(status: int, code: str, detail: str, retry_after: int | None = None) -> Reply:
    return _problem_reply(status, [_mistake(None, code, detail)], retry_after)


def _mistake(field: str | None, code: str, detail: str) -> Mistake:
    # A message may quote what was sent, and half a surrogate pair cannot be written as JSON.
    return Mistake(field, code, detail.encode(errors="backslashreplace").decode())


def _problem_reply(status: int, errors: list[Mistake], retry_after: int | None) -> Reply:
    first, title = errors[0], HTTPStatus(status).phrase
    problem = ProblemDetails(
        "about:blank", title, status, first.code, first.detail, first.field, errors
    )
    return Reply(status, problem, {} if retry_after is None else {"Retry-After": str(retry_after)})


def encode(reply: Reply) -> bytes:
    return b"" if reply.value is None else msgspec.json.encode(reply.value)


def _reply(route: Route, result: object) -> Reply:
    reply = Reply(route.status, result, {})
    if isinstance(result, Answer):
        reply.value = result.value
        if result.replayed:
            reply.headers["Idempotent-Replayed"] = "true"
    elif isinstance(result, Upserted):
        reply.value = result.value
        reply.status = 201 if result.created else 200
    if isinstance(reply.value, Job):
        reply.headers["ETag"] = f'"{reply.value.version}"'
        if reply.status == 201:
            reply.headers["Location"] = f"/v1/jobs/{reply.value.job_id}"
    return reply


def _idempotency_key(header: str | None) -> str | None:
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


def _versions(header: str | None) -> Versions | None:
    """A tag that is not ours matches no version. Weak ones count: proxies weaken what they zip."""
    if header is None:
        return None
    if header.strip() == "*":
        return "*"
    tags = (_VERSION_TAG.fullmatch(tag.strip()) for tag in header.split(","))
    return frozenset(int(tag[1]) for tag in tags if tag)
