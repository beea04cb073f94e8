"""The dashboard's routes. Each request is signed in, checked and handed to its page."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from litestar import Response
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from ...domain.problems import NotFound, quoted
from ..exchange import Reply
from ..http.requests import MAX_FORM_BYTES, HttpRequest, headers_of, read_form, with_head
from ..service.service import Service
from . import guard
from .door import Door
from .pages import dead_letters, due, fire, job, job_changes, job_form, jobs, overview, runs
from .rendering import Renderer
from .responses import redirect
from .rules import alerts, holds, limits
from .serving import Asked, Pages
from .visit import Fields, View, Visit, Work, address

_MODULES = (
    *(dead_letters, due, fire, job, job_changes, job_form, jobs, overview, runs),
    *(alerts, holds, limits),
)
_PAGES = {path: work for module in _MODULES for path, work in module.PAGES.items()}
_ACTIONS = {path: work for module in _MODULES for path, work in module.ACTIONS.items()}


class Dashboard:
    def __init__(
        self, service: Service, readiness: Callable[[], dict[str, bool]], trace_url: str | None
    ) -> None:
        self._renderer = Renderer(trace_url)
        self._pages = Pages(service, self._renderer, readiness, _PAGES)
        self._door = Door(service, self._renderer, self._pages)

    def handlers(self) -> list[HTTPRouteHandler]:
        return [
            _handler("GET", "/", self._home),
            _handler("GET", "/ui/static/{ref:str}", self._static),
            _handler("GET", "/ui/sign-in", self._door.form),
            _handler("POST", "/ui/sign-in", self._door.sign_in),
            _handler("POST", "/ui/sign-in/again", self._door.sign_in_again),
            _handler("POST", "/ui/sign-out", self._door.sign_out),
            _handler("GET", "/ui/banners", partial(self._show, _banners)),
            *(_handler("GET", f"/ui/{p}", partial(self._show, w)) for p, w in _PAGES.items()),
            *(_handler("POST", f"/ui/{p}", partial(self._act, w)) for p, w in _ACTIONS.items()),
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
        return redirect(address(""))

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

    async def _show(self, work: Work, request: HttpRequest) -> ASGIResponse:
        if (who := await self._door.who(request)) is None:
            return self._door.turn_away(request)
        path, query = request.scope["path"], request.scope["query_string"]
        return await self._pages.show(who, Asked(work, path, request.path_params, query))

    async def _act(self, work: Work, request: HttpRequest) -> ASGIResponse:
        if (who := await self._door.who(request)) is None:
            form = Fields(await self._door.read(request, MAX_FORM_BYTES))
            return await self._door.keep(request, None, form)
        body = await read_form(request.receive, MAX_FORM_BYTES)
        if not guard.is_form_of((form := Fields(body))["token"], who.token):
            return await self._door.keep(request, who, form)
        asked = Asked(work, request.scope["path"], request.path_params, body)
        return await self._pages.act(who, asked, guard.referring_page(headers_of(request)))


async def _banners(_: Visit) -> View:
    """The frame with nothing in it, for pages that refresh nothing else."""
    return View("base", {})


def _handler(
    method: Literal["GET", "POST"],
    path: str,
    respond: Callable[[HttpRequest], Awaitable[ASGIResponse]],
) -> HTTPRouteHandler:
    async def handle(request: HttpRequest) -> ASGIResponse:
        return await respond(request)

    return HTTPRouteHandler(path, http_method=with_head(method))(handle)
