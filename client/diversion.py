"""Where every client's requests go in place of a server, while a test's fake is active."""

from collections.abc import Callable

from .calls import Request, Response

answer: Callable[[Request], Response] | None = None

# Called before a request that is not diverted. It raises to keep a test from a real server.
guard: Callable[[], None] | None = None
