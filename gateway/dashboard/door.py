"""Signing in and out, and what becomes of a request that comes without its sign-in."""

from litestar.response.base import ASGIResponse

from ...domain.problems import Forbidden, Unauthorized
from ..http.requests import MAX_SIGN_IN_BYTES, HttpRequest, headers_of, read_form
from ..service.service import Service
from . import guard
from .rendering import Renderer
from .responses import html, redirect
from .serving import Pages, SignIn
from .unsent import MAX_CARRYING_BYTES, Unsent
from .visit import Fields, address

_FOREIGN = "this form is from another site or an earlier sign-in: reload the page"


class Door:
    def __init__(self, service: Service, renderer: Renderer, pages: Pages) -> None:
        self._bodies = service.bodies
        self._sign_ins = service.sign_ins
        self._renderer = renderer
        self._pages = pages

    async def who(self, request: HttpRequest) -> SignIn | None:
        return await self._holder(_token(request))

    async def read(self, request: HttpRequest, most: int) -> bytes:
        """A large form from someone unknown. All such share the room of one tenant."""
        if int(headers_of(request).get("content-length", most)) > MAX_SIGN_IN_BYTES:
            await self._bodies.for_body("", most, MAX_SIGN_IN_BYTES)
        return await read_form(request.receive, most)

    async def form(self, request: HttpRequest) -> ASGIResponse:
        return html(self._page(Fields(request.scope["query_string"])["next"]))

    async def sign_in(self, request: HttpRequest) -> ASGIResponse:
        headers = headers_of(request)
        guard.check_same_origin(headers)
        form = Fields(await read_form(request.receive, MAX_SIGN_IN_BYTES))
        onward = guard.own_address(form["next"])
        try:
            token = await self._new_token(form, _token(request))
        except Unauthorized as problem:
            if form["link"] and await self.who(request):
                return redirect(onward)
            # Not 401, which calls for HTTP's own authentication.
            return html(self._page(onward, problem.detail), 403)
        return redirect(onward, {"Set-Cookie": guard.cookie(token, headers)})

    async def sign_in_again(self, request: HttpRequest) -> ASGIResponse:
        """With a form that waits. Without a key, the sign-in of another tab will do."""
        headers, token = headers_of(request), _token(request)
        guard.check_same_origin(headers)
        form = Fields(await self.read(request, MAX_CARRYING_BYTES))
        unsent = Unsent.read(form["unsent"])
        try:
            if form["key"]:
                token = await self._new_token(form, token)
            if (who := await self._holder(token)) is None:
                raise Unauthorized("this browser is not signed in: enter an API key")
        except Unauthorized as problem:
            return html(self._page(unsent.page, problem.detail, unsent), 403)
        cookie = {"Set-Cookie": guard.cookie(token, headers)} if form["key"] else None
        return html(await self._hand_back(who, unsent), headers=cookie)

    async def sign_out(self, request: HttpRequest) -> ASGIResponse:
        if not (token := _token(request)):
            return redirect(address("sign-in"))
        form = Fields(await read_form(request.receive, MAX_SIGN_IN_BYTES))
        if not guard.is_form_of(form["token"], token):
            raise Forbidden(_FOREIGN)
        await self._sign_ins.end(token)
        return redirect(address("sign-in"), {"Set-Cookie": guard.cookie("", headers_of(request))})

    def turn_away(self, request: HttpRequest) -> ASGIResponse:
        wanted = guard.address_of(request.scope["path"], request.scope["query_string"])
        return redirect(address("sign-in", next=wanted if wanted != "/ui/" else None))

    async def keep(self, request: HttpRequest, who: SignIn | None, form: Fields) -> ASGIResponse:
        """For a form that is not of the present sign-in. It is handed back, and never acted on."""
        headers, tenant = headers_of(request), guard.tenant_of(form["token"])
        guard.check_same_origin(headers)
        if not tenant:
            if who:
                raise Forbidden(_FOREIGN)
            return redirect(address("sign-in", next=guard.referring_page(headers)))
        action = guard.address_of(request.scope["path"], request.scope["query_string"])
        unsent = Unsent.of(form, tenant, action, guard.referring_page(headers))
        if who:
            return html(await self._hand_back(who, unsent), 403)
        return html(self._page(unsent.page, unsent=unsent))

    async def _hand_back(self, who: SignIn, unsent: Unsent) -> bytes:
        if who.caller.tenant != unsent.tenant:
            obstacle = f"you are now signed in to `{who.caller.tenant}`, which is another tenant"
        elif who.caller.read_only:
            obstacle = "you are now signed in with a read-only key"
        else:
            return await self._pages.hand_back(who, unsent)
        return self._page(unsent.page, obstacle, unsent)

    async def _holder(self, token: str) -> SignIn | None:
        caller = await self._sign_ins.caller(token) if token else None
        return SignIn(caller, token) if caller else None

    async def _new_token(self, form: Fields, earlier: str) -> str:
        if form["link"]:
            token = await self._sign_ins.with_link(form["link"])
        else:
            token = await self._sign_ins.with_key(form["key"])
        await self._sign_ins.end(earlier)
        return token

    def _page(self, wanted: str, error: str | None = None, unsent: Unsent | None = None) -> bytes:
        values = {"next": guard.own_address(wanted), "error": error, "unsent": unsent}
        return self._renderer.page("sign_in", values)


def _token(request: HttpRequest) -> str:
    return request.cookies.get(guard.COOKIE, "")
