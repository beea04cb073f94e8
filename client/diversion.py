"""Where every client's requests go in place of a server, while a test's fake is active."""

from collections.abc import Awaitable, Callable

from .address import Address
from .calls import Request, Response

# No HTTP library connects to this, should a request outlive its fake.
ADDRESS = Address("fake://tickwheel", "none")

# The two are set together. They differ for a wait, during which the fake runs tasks.
answer: Callable[[Request], Response] | None = None
awaited_answer: Callable[[Request], Awaitable[Response]] | None = None

# Called before a request that is not diverted. It raises to keep a test from a real server.
guard: Callable[[], None] | None = None
