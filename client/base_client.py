"""All that `Client` and `AsyncClient` share, which is everything but waiting."""

from datetime import timedelta
from typing import TypeVar

from . import diversion
from .address import Address, find_address
from .arguments import Duration, JobRef
from .bulk_methods import BulkMethods
from .calls import Call, Tries
from .history_methods import HistoryMethods
from .job_methods import JobMethods
from .results import Wait
from .rule_methods import RuleMethods

T = TypeVar("T")
Kind = TypeVar("Kind", bound="BaseClient")

CONNECT_TIMEOUT = 5.0


class BaseClient(JobMethods, BulkMethods, HistoryMethods, RuleMethods):
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: timedelta | float = 30,
        retries: int = 4,
        raw_json: bool = False,
    ) -> None:
        """The defaults are TICKWHEEL_URL and TICKWHEEL_API_KEY, else the running `tickwheel dev`.

        They are looked up at the first call, so a client can be made as a module is imported.
        `timeout` is for each try. With `raw_json`, payloads and results read back as `msgspec.Raw`.
        """
        self._timeout = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        if self._timeout <= 0 or retries < 0:
            raise ValueError("`timeout` must be above zero, and `retries` at least zero")
        self._given = url, api_key
        self._retries, self._raw_json = retries, raw_json
        self._found: Address | None = None

    @property
    def url(self) -> str:
        """Where calls go."""
        return self._address().url

    def _as(self, kind: type[Kind]) -> Kind:
        """This client, or one of the other kind with its settings."""
        if isinstance(self, kind):
            return self
        return kind(
            *self._given, timeout=self._timeout, retries=self._retries, raw_json=self._raw_json
        )

    def _address(self) -> Address:
        if diversion.answer:
            return diversion.ADDRESS
        self._found = self._found or find_address(*self._given)
        return self._found

    def _tries(self, call: Call[T]) -> Tries[T]:
        if diversion.guard and diversion.answer is None:
            diversion.guard()
        return Tries(call, self._address(), self._timeout, self._retries, self._raw_json)

    def _wait(self, job: JobRef, timeout: Duration | None) -> Wait:
        return Wait(job, timeout, self._tries, self._retries)
