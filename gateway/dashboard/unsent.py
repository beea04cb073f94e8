"""A form that was posted without its sign-in, on its way back to whoever filled it in.

It travels in the sign-in page, so any node can take it from there and nothing is stored. It is
only ever shown: to act, it has to be posted again with the token of the new sign-in.
"""

import base64
from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec

from ...domain.problems import Unreadable
from ..http.requests import MAX_FORM_BYTES, MAX_SIGN_IN_BYTES
from . import guard
from .visit import Fields

# JSON at most doubles the size of a form, and base64 adds a third.
MAX_CARRYING_BYTES = 3 * MAX_FORM_BYTES + MAX_SIGN_IN_BYTES


class Unsent(msgspec.Struct, frozen=True, array_like=True):
    tenant: str
    action: str  # the address that it was posted to
    page: str  # that of the page that it was on
    pairs: list[tuple[str, str]]

    @classmethod
    def of(cls, form: Fields, tenant: str, action: str, page: str) -> "Unsent":
        pairs = [pair for pair in form if pair[0] not in guard.FORM_FIELDS]
        return cls(tenant, action, page or action, pairs)

    @classmethod
    def read(cls, written: str) -> "Unsent":
        try:
            unsent = msgspec.json.decode(base64.urlsafe_b64decode(written), type=cls)
        except (ValueError, msgspec.DecodeError):
            raise Unreadable("the form that was kept cannot be read: go back to its page") from None
        action, page = guard.own_address(unsent.action), guard.own_address(unsent.page)
        return cls(unsent.tenant, action, page, unsent.pairs)

    def written(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode()

    def places(self) -> Iterator[str]:
        """Where the form may be found. A page that came of a POST has no address of its own."""
        yield self.page
        yield f"{self.action}{'&' if '?' in self.action else '?'}{urlencode(self.pairs)}"
