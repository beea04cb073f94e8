"""The dashboard's routes. Each request is signed in, checked and handed to its page."""

import hashlib
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Literal

from litestar import Response
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from ...domain.callers import Call, Caller
from ...domain.problems import NotFound, Problem, Unauthorized, quoted
from ..exchange import Reply, refusal
from ..http.requests import (
    MAX_FORM_BYTES,
    MAX_SIGN_IN_BYTES,
    HttpRequest,
    headers_of,
    read_form,
    with_head,
)
from ..service.service import Service
from . import guard
from .pages import dead_letters, due, fire, job, job_changes, job_form, jobs, overview, runs
from .receipts import Receipt, read_receipt, write_receipt
from .rendering import Renderer
from .visit import Fields, Redirect, Visit, Work, address

_MODULES = (dead_letters, due, fire, job, job_changes, job_form, jobs, overview, runs)
_PAGES = {path: work for module in _MODULES for path, work in module.PAGES.items()}
_ACTIONS = {path: work for module in _MODULES for path, work in module.ACTIONS.items()}


class Dashboard:
    def __init__(
        self, service: Service, readiness: Callable[[], dict[str, bool]], trace_url: str | None
    ) -> None:
        self._service = service
        self._readiness = readiness
        self._renderer = Renderer(trace_url)

    def handlers(self) -> list[HTTPRouteHandler]:
        return [
            _handler("GET", "/", self._home),
            _handler("GET", "/ui/static/{ref:str}", self._static),
            _handler("GET", "/ui/sign-in", self._sign_in_form),
            _handler("POST", "/ui/sign-in", self._sign_in),
            _handler("POST", "/ui/sign-out", self._sign_out),
            *(_handler("GET", f"/ui/{p}", partial(self._visit, w)) for p, w in _PAGES.items()),
            *(_handler("POST", f"/ui/{p}", partial(self._visit, w)) for p, w in _ACTIONS.items()),
        ]

    def refuse(self, reply: Reply) -> Response[bytes]:
        """For what goes wrong before it is known who is asking, and for bugs."""
        return Response(
            self._renderer.page("problem", {"problem": reply.value}),
            status_code=reply.status,
            headers=guard.HEADERS | reply.headers,
            media_type="text/html",
        )

    async def _home(self, _: HttpRequest) -> ASGIResponse:
        return _redirect(address(""))

    async def _static(self, request: HttpRequest) -> ASGIResponse:
        name = request.path_params["ref"]
        if (file := self._renderer.files.get(name)) is None:
            raise NotFound(f"there is no file {quoted(name)}")
        # During an upgrade, another node's page may ask for a version that this one lacks.
        lasting = request.query_params.get("v") == file.version
        caching = {"Cache-Control": "max-age=31536000, immutable"} if lasting else {}
        return ASGIResponse(
            body=file.content, media_type=file.media_type, headers=guard.HEADERS | caching
        )

    async def _sign_in_form(self, request: HttpRequest) -> ASGIResponse:
        return self._sign_in_page(Fields(request.scope["query_string"])["next"])

    def _sign_in_page(self, wanted: str, problem: Problem | None = None) -> ASGIResponse:
        values = {"next": guard.own_address(wanted), "error": problem and problem.detail}
        # Not 401, which calls for HTTP's own authentication.
        return _html(self._renderer.page("sign_in", values), 403 if problem else 200)

    async def _sign_in(self, request: HttpRequest) -> ASGIResponse:
        headers, sign_ins = headers_of(request), self._service.sign_ins
        guard.check_same_origin(headers)
        form = Fields(await read_form(request.receive, MAX_SIGN_IN_BYTES))
        earlier, onward = _token(request), guard.own_address(form["next"])
        try:
            if form["link"]:
                token = await sign_ins.with_link(form["link"])
            else:
                token = await sign_ins.with_key(form["key"])
        except Unauthorized as problem:
            if form["link"] and await sign_ins.caller(earlier):
                return _redirect(onward)
            return self._sign_in_page(onward, problem)
        await sign_ins.end(earlier)
        return _redirect(onward, {"Set-Cookie": guard.cookie(token, headers)})

    async def _sign_out(self, request: HttpRequest) -> ASGIResponse:
        if not (token := _token(request)):
            return _redirect(address("sign-in"))
        headers = headers_of(request)
        form = Fields(await read_form(request.receive, MAX_SIGN_IN_BYTES))
        guard.check_form_token(form["token"], token)
        await self._service.sign_ins.end(token)
        return _redirect(address("sign-in"), {"Set-Cookie": guard.cookie("", headers)})

    async def _visit(self, work: Work, request: HttpRequest) -> ASGIResponse:
        token, path = _token(request), request.scope["path"]
        query = request.scope["query_string"]
        caller = await self._service.sign_ins.caller(token) if token else None
        if caller is None:
            wanted = f"{path}?{query.decode(errors='replace')}" if query else path
            return _redirect(address("sign-in", next=wanted if wanted != "/ui" else None))
        frame = {
            "caller": caller,
            "token": guard.form_token(token),
            "section": path.removeprefix("/ui").strip("/").partition("/")[0],
            "notices": (),
            "reaches_nats": self._readiness()["nats"],
        }
        try:
            call, fields = await _read(request, caller, token)
            ref, fire = (request.path_params.get(name, "") for name in ("ref", "fire"))
            done, now = read_receipt(fields["done"], token), self._service.clock.now()
            answer = await work(Visit(self._service, call, ref, fire, fields, now, done))
        except Problem as problem:
            reply = refusal(problem, path)
            return _html(
                self._renderer.page("problem", frame | {"problem": reply.value}), reply.status
            )
        if isinstance(answer, Redirect):
            return _redirect(_with_receipt(answer, token, now))
        frame |= {"fields": fields, "done": done, "notices": answer.notices}
        values = frame | {"now": self._service.clock.now()} | answer.values
        return _html(self._renderer.page(answer.template, values), answer.status)


def _with_receipt(redirect: Redirect, token: str, now: datetime) -> str:
    if redirect.action is None:
        return redirect.location
    written = write_receipt(Receipt(redirect.action, dict(redirect.facts), now), token)
    return f"{redirect.location}{'&' if '?' in redirect.location else '?'}done={written}"


async def _read(request: HttpRequest, caller: Caller, token: str) -> tuple[Call, Fields]:
    if request.method != "POST":
        return Call(caller), Fields(request.scope["query_string"])
    body = await read_form(request.receive, MAX_FORM_BYTES)
    form = Fields(body)
    guard.check_form_token(form["token"], token)
    # Each rendering of a form has its own `once`, so the same body is a double click.
    return Call(caller, idempotency_key=hashlib.sha256(body).hexdigest()), form


def _handler(
    method: Literal["GET", "POST"],
    path: str,
    respond: Callable[[HttpRequest], Awaitable[ASGIResponse]],
) -> HTTPRouteHandler:
    async def handle(request: HttpRequest) -> ASGIResponse:
        return await respond(request)

    return HTTPRouteHandler(path, http_method=with_head(method))(handle)


def _token(request: HttpRequest) -> str:
    return request.cookies.get(guard.COOKIE, "")


def _html(body: bytes, status: int) -> ASGIResponse:
    return ASGIResponse(
        body=body, status_code=status, media_type="text/html", headers=dict(guard.HEADERS)
    )


def _redirect(location: str, headers: dict[str, str] | None = None) -> ASGIResponse:
    headers = guard.HEADERS | {"Location": location} | (headers or {})
    return ASGIResponse(status_code=303, media_type="text/plain", headers=headers)
