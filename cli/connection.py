"""Gives commands a client, and turns its errors into messages and exit codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from ..client.blocking_client import Client
from ..client.errors import TickwheelError
from ..domain.models import Hold
from ..domain.text.printable import printable


class Exit(IntEnum):
    """docs/command-line.md lists these, and scripts rely on them."""

    ERROR = 1
    INVALID = 2  # also click's code for a wrong flag
    NOT_FOUND = 3
    CONFLICT = 4
    DENIED = 5
    UNAVAILABLE = 6
    UNWELL = 7


_BY_STATUS = {
    400: Exit.INVALID,
    401: Exit.DENIED,
    403: Exit.DENIED,
    404: Exit.NOT_FOUND,
    409: Exit.CONFLICT,
    412: Exit.CONFLICT,
    413: Exit.INVALID,
    422: Exit.INVALID,
    429: Exit.DENIED,
}
_BY_CODE = {
    "invalid": Exit.INVALID,
    "not_configured": Exit.UNAVAILABLE,
    "rate_quota": Exit.UNAVAILABLE,
    "unavailable": Exit.UNAVAILABLE,
    "unexpected_answer": Exit.UNAVAILABLE,
    "unreachable": Exit.UNAVAILABLE,
}


class Failure(click.ClickException):
    """Ends a command with a message on stderr."""

    def __init__(self, message: str, code: Exit = Exit.ERROR) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))
        self.exit_code = code  # type: ignore[misc]  # click reads it from the instance


def connect(*, raw_json: bool = True) -> Client:
    """On TICKWHEEL_URL and TICKWHEEL_API_KEY, else on the running `tickwheel dev`.

    Let its errors rise: `main` hands them to `failure_of`. Payloads stay JSON text (`msgspec.Raw`)
    by default, so that they print as they were stored.
    """
    client = Client(retries=2, raw_json=raw_json)
    click.get_current_context().call_on_close(client.close)
    return client


@contextmanager
def unless_absent() -> Iterator[None]:
    """Passes over a 404."""
    try:
        yield
    except TickwheelError as error:
        if error.status != 404:
            raise


def holds_of(client: Client) -> list[Hold]:
    """A node of 0.1.0 has no holds, and no route for them."""
    with unless_absent():
        return client.holds()
    return []


def failure_of(error: TickwheelError) -> Failure:
    code = _BY_CODE.get(error.code) or _BY_STATUS.get(error.status or 0, Exit.ERROR)
    return Failure("\n".join(mistake.detail for mistake in error.errors), code)
