"""Answers one NATS request by the matching route, within the size of a NATS message."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec import inspect as shapes
from nats.micro.request import ERROR_CODE_HEADER, ERROR_HEADER

from ...domain.models import Batch, Job, Page, ProblemDetails
from ...domain.problems import Invalid, TooLarge
from ...domain.reading.decoding import decode, decode_fields
from ...domain.reading.fields import fields_of, read_struct, read_value
from ...domain.requests import BatchRequest, Nothing, PageQuery
from .. import exchange
from ..exchange import Reply
from ..routes import ROUTES, Route
from ..service.service import Service
from ..service.waits import Departure

# Headers count towards the server's `max_payload`, and going over it closes the connection.
HEADER_ROOM = 512
# Stands for a tenant, and is no tenant's name.
OVER_NATS = ""
# What one job takes in an abridged answer.
ID_BYTES = len('{"jobId":"00000000-0000-0000-0000-000000000000"},')


class Endpoint(NamedTuple):
    """The routes behind one subject: for a request that names a job, and for one that does not."""

    with_job: Route | None = None
    without_job: Route | None = None


def _endpoints() -> dict[str, Endpoint]:
    sides: dict[str, dict[str, Route]] = {}
    for route in ROUTES.values():
        if route.subject:
            side = "with_job" if "{" in route.path else "without_job"
            taken = sides.setdefault(route.subject, {}).setdefault(side, route)
            assert taken is route, f"two routes would get the same requests on `{route.subject}`"
    return {subject: Endpoint(**routes) for subject, routes in sides.items()}


ENDPOINTS = _endpoints()


async def answer(
    service: Service,
    endpoint: str,
    headers: Mapping[str, str],
    data: bytes,
    max_payload: int,
    departure: Departure,
) -> tuple[Reply, bytes]:
    """The reply and its body, also when the request fails."""
    try:
        # The message is in memory already, so it takes room before its tenant is known.
        await service.bodies.for_body(OVER_NATS, len(data), len(data))
        caller = await exchange.authenticate(service, headers)
        route, ref, query, sent = _read(ENDPOINTS[endpoint], data)
        perform = partial(
            exchange.perform, service, route, caller, headers, ref, departure=departure
        )
        room = max_payload - HEADER_ROOM
        if route.method == "GET":
            return await _read_to_fit(partial(perform, body=sent), query, room)
        return await _write_to_fit(partial(perform, query), sent, room)
    except Exception as error:
        reply = exchange.refusal(error, f"the NATS request `{endpoint}`")
        assert isinstance(reply.value, ProblemDetails)
        reply.headers |= {ERROR_CODE_HEADER: str(reply.status), ERROR_HEADER: reply.value.code}
        while (
            len(body := exchange.encode(reply)) > max_payload - HEADER_ROOM and reply.value.errors
        ):
            reply.value.errors.pop()
        return reply, body


def _read(endpoint: Endpoint, data: bytes) -> tuple[Route, str, Struct, Struct]:
    """The route, the job that is meant, the query and the body."""
    with_job, without_job = endpoint
    if with_job is None:
        assert without_job is not None
        if without_job.query is Nothing:
            return without_job, "", Nothing(), decode(data, without_job.body)
        return without_job, "", *_query_and_body(without_job, decode_fields(data))
    fields, field = decode_fields(data), with_job.ref_field
    if field in fields:
        try:
            ref = read_value(fields.pop(field), shapes.StrType(), field)
        except Invalid as problem:
            raise problem.within(field) from None
        return with_job, ref, *_query_and_body(with_job, fields)
    if without_job is None:
        raise Invalid(f"`{field}` is missing: it says which job is meant", field=field)
    if without_job.method != "GET" and "label" not in fields:
        verb = without_job.subject
        raise Invalid(f"give `jobId` to {verb} one job, or `label` to {verb} many", field=field)
    return without_job, "", *_query_and_body(without_job, fields)


def _query_and_body(route: Route, fields: dict[str, Raw]) -> tuple[Struct, Struct]:
    """One object holds the fields of both."""
    if route.body is Nothing:
        return read_struct(fields, route.query), Nothing()
    of_query = {name: fields.pop(name) for name in fields_of(route.query) if name in fields}
    return read_struct(of_query, route.query), read_struct(fields, route.body)


async def _read_to_fit(
    perform: Callable[[Struct], Awaitable[Reply]], query: Struct, room: int
) -> tuple[Reply, bytes]:
    """A page that is too large is read again with a lower limit, to get the right cursor."""
    while True:
        reply = await perform(query)
        if len(body := exchange.encode(reply)) <= room:
            return reply, body
        page = reply.value
        if not (isinstance(page, Page) and isinstance(query, PageQuery) and len(page.items) > 1):
            raise TooLarge(
                f"the answer has {len(body):,} bytes, and this NATS server carries {room:,}:"
                " ask over HTTP, or raise the server's `max_payload`",
                code="answer_too_large",
            )
        ends = list(accumulate(len(msgspec.json.encode(item)) + 1 for item in page.items))
        fitting = bisect_right(ends, room - (len(body) - ends[-1]))
        query = msgspec.structs.replace(query, limit=max(1, min(fitting, len(ends) - 1)))


async def _write_to_fit(
    perform: Callable[[Struct], Awaitable[Reply]], request: Struct, room: int
) -> tuple[Reply, bytes]:
    """What is committed is never answered with an error: jobs that do not fit shrink to ids."""
    if isinstance(request, BatchRequest) and len(request.jobs) > (most := room // ID_BYTES - 1):
        raise TooLarge(
            f"this NATS server's `max_payload` has room for the ids of {most:,} jobs:"
            " send smaller batches",
            code="answer_too_large",
        )
    reply = await perform(request)
    if len(body := exchange.encode(reply)) <= room:
        return reply, body
    abridged: dict[str, Any] = {"abridged": True}
    if isinstance(reply.value, Batch):
        abridged["items"] = [{"jobId": job.job_id} for job in reply.value.items]
    elif isinstance(reply.value, Job):
        abridged["jobId"] = reply.value.job_id
    return reply, msgspec.json.encode(abridged)
