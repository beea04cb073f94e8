"""The HTTP API as a Litestar app. Bodies are read here, so that payloads stay as they were sent."""

import re
from collections.abc import Awaitable, Callable
from functools import cache

import msgspec
from litestar import Litestar, Response
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse
from litestar.types import Receive, Scope, Send

from ...domain.models import Health
from ...domain.problems import Unreadable, quoted
from ...domain.reading.decoding import decode, decode_query
from .. import exchange
from ..dashboard.app import Dashboard
from ..exchange import Reply
from ..routes import ROUTES, Route
from ..service.service import Service
from . import docs_page, openapi
from .requests import HttpRequest, headers_of, read_body, with_head

Readiness = Callable[[], dict[str, bool]]
Metrics = Callable[[], Awaitable[bytes]]


class _JsonResponse:
    """Litestar's own response spends a tenth of a request's time on looking up its headers."""

    def __init__(self, reply: Reply) -> None:
        self._status, self._headers = reply.status, reply.headers
        self._body = exchange.encode(reply)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, body = self._status, self._body
        headers = [(k.lower().encode(), v.encode()) for k, v in self._headers.items()]
        if status != 204:
            headers.append((b"content-type", b"application/json"))
            headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": False})


def create_app(
    service: Service, readiness: Readiness, metrics: Metrics, *, api: bool, trace_url: str | None
) -> Litestar:
    dashboard = Dashboard(service, readiness, trace_url)
    handlers = _operations(readiness, metrics)
    if api:
        handlers += _reference() + dashboard.handlers()
        handlers += [_handler(service, name, route) for name, route in ROUTES.items()]

    def refuse(request: HttpRequest, error: Exception) -> Response[bytes]:
        reply = _refusal(request, error, api=api)
        if api and f"{request.scope['path']}/".startswith("/ui/"):
            return dashboard.refuse(reply)
        if reply.status == 401:
            reply.headers["WWW-Authenticate"] = "Bearer"
        return Response(
            exchange.encode(reply),
            status_code=reply.status,
            headers=reply.headers,
            media_type=openapi.PROBLEM_TYPE,
        )

    return Litestar(
        handlers, exception_handlers={Exception: refuse}, logging_config=None, openapi_config=None
    )


def _handler(service: Service, name: str, route: Route) -> HTTPRouteHandler:
    async def handle(request: HttpRequest) -> _JsonResponse:
        scope = request.scope
        headers = headers_of(request)
        caller = await exchange.authenticate(service, headers)
        query = decode_query(scope["query_string"], route.query)
        sent = await read_body(request.receive, headers, service.bodies, caller.tenant)
        body = decode(sent, route.body)
        ref = scope["path_params"].get("ref", "")
        # Once the body has been read, all that is left to receive is the disconnect.
        departure = request.receive
        reply = await exchange.perform(service, route, caller, headers, ref, query, body, departure)
        # A job's status changes without its ETag, so no cache may keep an answer.
        reply.headers["Cache-Control"] = "no-store"
        return _JsonResponse(reply)

    paths = [re.sub(r"\{\w+\}", "{ref:str}", path) for path in (route.path, route.alias) if path]
    return HTTPRouteHandler(paths, http_method=with_head(route.method), name=name, status_code=200)(
        handle
    )


def _refusal(request: HttpRequest, error: Exception, *, api: bool) -> Reply:
    method, path = request.method, quoted(request.scope["path"])
    if not isinstance(error, HTTPException) or error.status_code >= 500:
        return exchange.refusal(error, f"{method} {path}")
    if error.status_code == 404:
        hint = "`/docs` lists the routes" if api else "this node does not have the gateway role"
        return exchange.problem_reply(404, "not_found", f"there is no route {path}: {hint}")
    if error.status_code == 405:
        allowed = (error.headers or {})["allow"]
        detail = f"{path} does not take {method}: use {allowed}"
        reply = exchange.problem_reply(405, "method_not_allowed", detail)
        reply.headers["Allow"] = allowed
        return reply
    return exchange.problem_reply(error.status_code, Unreadable.code, error.detail)


def _operations(readiness: Readiness, metrics: Metrics) -> list[HTTPRouteHandler]:
    @HTTPRouteHandler("/healthz", http_method=with_head("GET"))
    async def healthz() -> _JsonResponse:
        return _JsonResponse(Reply(200, Health(alive=True), {}))

    @HTTPRouteHandler("/readyz", http_method=with_head("GET"))
    async def readyz() -> _JsonResponse:
        checks = readiness()
        return _JsonResponse(Reply(200 if checks["ready"] else 503, checks, {}))

    @HTTPRouteHandler("/metrics", http_method=with_head("GET"))
    async def prometheus() -> ASGIResponse:
        return ASGIResponse(body=await metrics(), media_type="text/plain; version=0.0.4")

    return [healthz, readyz, prometheus]


def _reference() -> list[HTTPRouteHandler]:
    document = cache(openapi.document)

    @HTTPRouteHandler("/openapi.json", http_method=with_head("GET"))
    async def openapi_json() -> ASGIResponse:
        return ASGIResponse(body=msgspec.json.encode(document()), media_type="application/json")

    @HTTPRouteHandler("/docs", http_method=with_head("GET"))
    async def docs() -> ASGIResponse:
        return ASGIResponse(
            body=docs_page.page(document()),
            media_type="text/html",
            headers={"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"},
        )

    return [openapi_json, docs]
