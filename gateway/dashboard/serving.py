"""Does a page's or an action's work for someone who is signed in, and frames what comes of it."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote, urlencode

from litestar.response.base import ASGIResponse

from ...domain.callers import Call, Caller
from ...domain.problems import Problem
from ..exchange import refusal
from ..service.service import Service
from . import guard
from .receipts import Receipt, read_receipt, write_receipt
from .refilling import refill
from .rendering import Renderer
from .responses import html, redirect
from .unsent import Unsent
from .visit import Fields, Paths, Redirect, View, Visit, Work


class SignIn(NamedTuple):
    caller: Caller
    token: str


class Asked(NamedTuple):
    work: Work
    path: str
    names: Mapping[str, str]  # of what the path names
    encoded: bytes  # the query, or the form
    unsent: Fields | None = None


class Pages:
    def __init__(
        self,
        service: Service,
        renderer: Renderer,
        readiness: Callable[[], dict[str, bool]],
        pages: Paths,
    ) -> None:
        self._service = service
        self._renderer = renderer
        self._readiness = readiness
        # As in the router, a fixed path wins over one with a name in it.
        self._patterns = [
            (re.compile(re.sub(r"\{(\w+):str\}", r"(?P<\1>[^/]+)", f"/ui/{path}")), pages[path])
            for path in sorted(pages, key=lambda path: path.count("{"))
        ]

    async def show(self, who: SignIn, asked: Asked) -> ASGIResponse:
        return await self._respond(who, asked, Call(who.caller), {})

    async def act(self, who: SignIn, asked: Asked, page: str) -> ASGIResponse:
        """`page` is the address of the page that the form was on."""
        # Each rendering of a form has its own `once`, so the same body is a double click.
        call = Call(who.caller, idempotency_key=hashlib.sha256(asked.encoded).hexdigest())
        is_own = page and asked.path.startswith(page.partition("?")[0])
        return await self._respond(who, asked, call, {"posted": page if is_own else ""})

    async def hand_back(self, who: SignIn, unsent: Unsent) -> bytes:
        """The form in its own page if that still has room for it, and otherwise by itself."""
        form = Fields(urlencode(unsent.pairs).encode())
        for place in unsent.places():
            if asked := self._asked_at(place, form):
                source = place if place == unsent.page else ""
                with suppress(Problem):
                    answer, visit = await self._work(who, asked, Call(who.caller))
                    if isinstance(answer, View):
                        more = {"posted": source, "handed_back": True}
                        page = self._render(who, asked.path, answer, visit, more).decode()
                        if filled := refill(page, unsent.action, unsent.pairs):
                            return filled.encode()
        values = {"posted": "", "handed_back": True, "unsent": unsent}
        return self._renderer.page("unsent", self._frame(who, unsent.page) | values)

    def _asked_at(self, address: str, unsent: Fields) -> Asked | None:
        path, _, query = address.partition("?")
        for pattern, work in self._patterns:
            if found := pattern.fullmatch(unquote(path)):
                return Asked(work, found[0], found.groupdict(), query.encode(), unsent)
        return None

    async def _respond(
        self, who: SignIn, asked: Asked, call: Call, more: Mapping[str, object]
    ) -> ASGIResponse:
        try:
            answer, visit = await self._work(who, asked, call)
        except Problem as problem:
            reply = refusal(problem, asked.path)
            values = {**self._frame(who, asked.path), **more, "problem": reply.value}
            return html(self._renderer.page("problem", values), reply.status)
        if isinstance(answer, Redirect):
            return redirect(_with_receipt(answer, who.token, visit.now))
        return html(self._render(who, asked.path, answer, visit, more), answer.status)

    async def _work(self, who: SignIn, asked: Asked, call: Call) -> tuple[View | Redirect, Visit]:
        fields = Fields(asked.encoded)
        ref, fire = (asked.names.get(name, "") for name in ("ref", "fire"))
        done, now = read_receipt(fields["done"], who.token), self._service.clock.now()
        visit = Visit(self._service, call, ref, fire, fields, now, done, asked.unsent)
        return await asked.work(visit), visit

    def _render(
        self, who: SignIn, path: str, view: View, visit: Visit, more: Mapping[str, object]
    ) -> bytes:
        own = {"fields": visit.fields, "done": visit.done, "notices": view.notices}
        values = {**self._frame(who, path), **own, **more, "now": self._service.clock.now()}
        return self._renderer.page(view.template, values | view.values)

    def _frame(self, who: SignIn, path: str) -> dict[str, object]:
        return {
            "caller": who.caller,
            "token": guard.form_token(who.token, who.caller.tenant),
            "section": re.split("[/?]", path.removeprefix("/ui").strip("/"))[0],
            "notices": (),
            "reaches_nats": self._readiness()["nats"],
        }


def _with_receipt(answer: Redirect, token: str, now: datetime) -> str:
    if answer.action is None:
        return answer.location
    written = write_receipt(Receipt(answer.action, dict(answer.facts), now), token)
    return f"{answer.location}{'&' if '?' in answer.location else '?'}done={written}"
