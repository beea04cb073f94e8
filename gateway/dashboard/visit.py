"""One request from a signed-in browser, and the two things that can come of it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct

from ...domain.callers import Call
from ...domain.problems import Unreadable
from ...domain.reading.decoding import decode_query
from ..service.service import Service
from .receipts import Notice, Receipt

S = TypeVar("S", bound=Struct)

_MOST_FIELDS = 2000


class Fields:
    """A query or a posted form. A field that is absent reads as empty."""

    def __init__(self, encoded: bytes = b"") -> None:
        try:
            self._pairs = parse_qsl(
                encoded.decode(),
                keep_blank_values=True,
                errors="strict",
                max_num_fields=_MOST_FIELDS,
            )
        except ValueError:
            raise Unreadable("the address or form is not UTF-8, or has too many fields") from None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each name and value as it was sent."""
        return iter(self._pairs)

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [value.strip() for field, value in self._pairs if field == name and value.strip()]

    def as_typed(self, name: str) -> str:
        """With the spaces around it."""
        return next((value for field, value in self._pairs if field == name), "")

    def only(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names if self[name]}


class Visit(NamedTuple):
    service: Service
    call: Call
    ref: str  # the job, or other thing, that the path names
    fire: str  # the fire that it names
    fields: Fields
    now: datetime
    done: Receipt | None  # of the action that led here
    # The form that is handed back in this page after a new sign-in. No link can set it.
    unsent: Fields | None = None


class View(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200
    notices: Sequence[Notice] = ()


class Redirect(NamedTuple):
    location: str
    # For the receipt, which the next page reads as `Visit.done`.
    action: str | None = None
    facts: Mapping[str, Any] = {}


Work = Callable[[Visit], Awaitable[View | Redirect]]
Paths = dict[str, Work]


def address(path: str, query: Mapping[str, object] | None = None, **more: object) -> str:
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return f"/ui/{path}?{urlencode(given)}" if given else f"/ui/{path}"


def read_query(values: Mapping[str, str], kind: type[S]) -> S:
    """By the API's own rules, so that both accept the same spellings and give the same errors."""
    return decode_query(urlencode(values).encode(), kind)
