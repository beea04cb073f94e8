"""What HTTP and NATS requests share: their headers, and how a result or a problem is answered."""

import logging
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from ..config.telemetry import request_span
from ..domain.callers import Answer, Call, Caller
from ..domain.jobs.refusals import details_of, idempotency_key_in, versions_in
from ..domain.models import Job
from ..domain.problems import Problem, Unauthorized
from .routes import Asked, Route, Upserted
from .service.service import Service
from .service.waits import Departure

log = logging.getLogger(__name__)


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
    key = idempotency_key_in(headers.get("idempotency-key")) if route.idempotent else None
    expected = versions_in(headers.get("if-match")) if route.conditional else None
    refused = versions_in(headers.get("if-none-match")) if route.conditional else None
    with request_span(f"{route.method} {route.path}", headers.get("traceparent")) as traceparent:
        call = Call(caller, key, expected, traceparent, refused)
        return _reply(route, await route.work(service, Asked(call, ref, query, body, departure)))


def refusal(error: Exception, request: str) -> Reply:
    """Whatever is not a Problem is a bug: it is logged, and the caller learns nothing of it."""
    if isinstance(error, Problem):
        return _problem_reply(error.status, error)
    log.error("%s failed", request, exc_info=error)
    detail = "Tickwheel failed on this request: the node's log has the cause"
    return problem_reply(Problem.status, Problem.code, detail)


def problem_reply(status: int, code: str, detail: str, retry_after: int | None = None) -> Reply:
    return _problem_reply(status, Problem(detail, code=code, retry_after=retry_after))


def _problem_reply(status: int, problem: Problem) -> Reply:
    headers = {} if problem.retry_after is None else {"Retry-After": str(problem.retry_after)}
    return Reply(status, details_of(problem, status), headers)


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
