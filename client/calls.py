"""A call to the API as a value: what to send, how to read the answer, and whether to try again.

Nothing here does I/O, so the blocking client and the asyncio one follow the same rules.
"""

import random
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast
from urllib.parse import urlencode

import msgspec

from ..domain.jobs.payloads import encode_json
from ..domain.models import Applied, Batch, Page, Preview, ProblemDetails
from .address import Address
from .answers import decode_payloads
from .errors import TickwheelError

T = TypeVar("T")

PAGE_SIZE = 200
FIRST_WAIT = 0.25
LONGEST_WAIT = 30.0
# The extra seconds for a request that may have any number of jobs or runs to work through.
IN_STEPS = 3600.0


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    timeout: float
    waits: bool
    whole_wait: float | None = None
    """The timeout of the `wait` that this is part of, which a fake spends on its own clock."""


class Response(NamedTuple):
    status: int
    retry_after: str | None
    body: bytes

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300


class NoAnswer(NamedTuple):
    cause: str
    maybe_sent: bool


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    answer: Any
    """The type of the answer's body."""
    body: object = None
    query: dict[str, Any] = field(default_factory=dict)
    idempotency_key: str | None = None
    if_version: int | None = None
    repeatable: bool = False
    """Doing it twice ends as doing it once. Reads and calls with a key always do."""
    extra_time: float = 0
    """Seconds that the answer may take beyond the client's timeout."""
    waits: float = 0
    """The seconds for which the server is asked to keep its answer back."""


@dataclass(frozen=True)
class Listing(Generic[T]):
    """The rest of a list, of which at most `limit` items are wanted."""

    path: str
    item: type[T]
    query: dict[str, Any]
    limit: int | None

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise ValueError("`limit` must be at least 1, or None for all")

    @property
    def page(self) -> Call[Page[T]]:
        query = self.query | {"limit": min(self.limit or PAGE_SIZE, PAGE_SIZE)}
        return Call("GET", self.path, cast("Any", Page)[self.item], query=query)

    def after(self, page: Page[T]) -> Self | None:
        left = None if self.limit is None else self.limit - len(page.items)
        if page.next_cursor is None or left == 0:
            return None
        return replace(self, query=self.query | {"cursor": page.next_cursor}, limit=left)


class Whole(NamedTuple):
    """For an answer that only wraps a list: the caller gets the list."""

    wrapper: type[Page[Any] | Applied | Batch | Preview]
    attribute: str = "items"


class Tries(Generic[T]):
    """One call, from its first request to its value or its error."""

    def __init__(
        self, call: Call[T], address: Address, timeout: float, retries: int, raw_json: bool
    ) -> None:
        self._call, self._url = call, address.url
        self._retries, self._raw_json = retries, raw_json
        self._retried = 0
        try:
            query = f"?{urlencode(call.query, doseq=True)}" if call.query else ""
            body = None if call.body is None else encode_json(call.body)
        except UnicodeEncodeError:
            raise TickwheelError("an argument has text that is not Unicode", "invalid") from None
        url = address.url + call.path + query
        headers, waits = _headers(call, address), max(0, call.waits)
        timeout += call.extra_time + waits
        self.request = Request(call.method, url, headers, body, timeout, waits > 0)

    def wait_after(self, reply: Response | NoAnswer) -> float:
        """Seconds from a failed try to the next. Raises if there is to be none."""
        error = self.error(reply)
        wait = min(FIRST_WAIT * 2 ** min(self._retried, 10), LONGEST_WAIT) * random.uniform(0.5, 1)
        wait = max(wait, error.retry_after or 0)
        if self._retried >= self._retries or wait > LONGEST_WAIT or not self._is_safe(reply, error):
            error.idempotency_key = self._call.idempotency_key
            raise error
        self._retried += 1
        return wait

    def value(self, reply: Response) -> T:
        kind = self._call.answer
        wrapper, attribute = kind if isinstance(kind, Whole) else (kind, None)
        try:
            answer = msgspec.json.decode(reply.body or b"null", type=wrapper)
        except msgspec.DecodeError as error:
            raise self._foreign(reply, f"a body that cannot be read ({error})") from None
        if not self._raw_json:
            decode_payloads(answer)
        return cast("T", getattr(answer, attribute) if attribute else answer)

    def _is_safe(self, reply: Response | NoAnswer, error: TickwheelError) -> bool:
        call = self._call
        if error.code in ("rate_quota", "wait_quota"):
            return True
        if isinstance(reply, NoAnswer) and not reply.maybe_sent:
            return True
        # A conditional write that did get through would be refused the second time.
        repeatable = call.method == "GET" or (call.repeatable and call.if_version is None)
        passing = error.code in ("unreachable", "unavailable")
        return passing and (repeatable or call.idempotency_key is not None)

    def error(self, reply: Response | NoAnswer) -> TickwheelError:
        if isinstance(reply, NoAnswer):
            return TickwheelError(f"no answer from {self._url}: {reply.cause}", "unreachable")
        after = reply.retry_after
        retry_after = float(after) if after and after.isdecimal() else None
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            problem = msgspec.json.decode(reply.body, type=ProblemDetails)
            return TickwheelError(
                problem.detail,
                problem.code,
                reply.status,
                retry_after,
                problem.field,
                problem.errors,
            )
        if reply.status in (429, 502, 503, 504):
            detail = f"a proxy at {self._url} answered HTTP {reply.status} in Tickwheel's place"
            return TickwheelError(detail, "unavailable", reply.status, retry_after)
        return self._foreign(reply, f"HTTP {reply.status}")

    def _foreign(self, reply: Response, what: str) -> TickwheelError:
        detail = f"{self._url} answered with {what}: check that this is Tickwheel's URL"
        return TickwheelError(detail, "unexpected_answer", reply.status)


@cache
def _user_agent() -> str:
    # Imported at the first call, since it is slow to load.
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"tickwheel-python/{version('tickwheel')}"
    except PackageNotFoundError:  # a program that was frozen without its packages' metadata
        return "tickwheel-python/unknown"


def _headers(call: Call[Any], address: Address) -> dict[str, str]:
    headers = {"Authorization": f"Bearer {address.api_key}", "User-Agent": _user_agent()}
    if call.body is not None:
        headers["Content-Type"] = "application/json"
    if (key := call.idempotency_key) is not None:
        if not (key.isascii() and key.isprintable()):
            raise TickwheelError("`idempotency_key` must be printable ASCII", "invalid")
        headers["Idempotency-Key"] = key
    if call.if_version is not None:
        headers["If-Match"] = f'"{call.if_version}"'
    return headers | trace_headers()


def trace_headers() -> dict[str, str]:
    """Of the current span. A program that has not loaded OpenTelemetry pays nothing."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers
