"""The clients for the server of Django's settings, and what keeps tests away from any server."""

import sys

from ..client.address import Address
from ..client.async_client import AsyncClient
from ..client.base_client import BaseClient, Kind
from ..client.blocking_client import Client
from ..client.errors import TickwheelError
from .conf import configured


class _FromSettings(BaseClient):
    """Reads the settings at each call, so it can be made before them and follows overrides."""

    _found_for: object = None

    @property
    def _given(self) -> tuple[str | None, str | None]:
        conf = configured()
        return conf.get("URL"), conf.get("API_KEY")

    @_given.setter
    def _given(self, _: object) -> None:
        """The constructor is given no address."""

    def _address(self) -> Address:
        if (given := self._given) != self._found_for:
            self._found, self._found_for = None, given
        return super()._address()

    def _as(self, kind: type[Kind]) -> Kind:
        return next(each for each in (client, async_client) if isinstance(each, kind))


class _Client(_FromSettings, Client):
    pass


class _AsyncClient(_FromSettings, AsyncClient):
    pass


client: Client = _Client()
async_client: AsyncClient = _AsyncClient()


def refuse_in_tests() -> None:
    # The public signs of `setup_test_environment` also show in production: `mail.outbox` with the
    # locmem backend, and instrumented templates with the debug toolbar.
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    if hasattr(state, "saved_data") and not configured().get("SERVER_IN_TESTS"):
        raise TickwheelError(
            "this test would call a real Tickwheel server: run it within"
            " `with tickwheel.testing.fake(worker):`, or set"
            ' TICKWHEEL["SERVER_IN_TESTS"] = True if it is meant to',
            "not_faked",
        )
