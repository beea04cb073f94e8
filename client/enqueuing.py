"""Makes the jobs of one task, with that task's options as their defaults."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from typing import Any, Generic, TypeVar, cast

from msgspec import DecodeError, Raw

from ..domain.jobs.payloads import encode_json
from ..domain.problems import Invalid
from .arguments import JobFields, Transaction, given, job_body
from .async_client import AsyncClient
from .batching import BATCH_BYTES, in_batches
from .blocking_client import Client
from .errors import TickwheelError
from .handles import Handle
from .job_methods import key_or_new
from .outbox.entries import Entry, entry_of, entry_of_batch
from .outbox.transactions import library_of

R_co = TypeVar("R_co", covariant=True)


class Clients:
    """A client of each kind, both for the same server."""

    def __init__(self, given: Client | AsyncClient | None) -> None:
        if not isinstance(given, Client | AsyncClient | None):
            raise TypeError(f"client: expected a Client or an AsyncClient, not {type(given)}")
        given = given or Client()
        self.blocking = given._as(Client)
        self.awaited = given._as(AsyncClient)


class Enqueuer(Generic[R_co]):
    """Its public methods become those of the task's function."""

    def __init__(
        self,
        task: str,
        defaults: Mapping[str, Any],
        clients: Clients,
        read_decoder: Callable[[], Callable[[Raw], R_co]],
    ) -> None:
        self._task = task
        self._defaults = defaults
        self.clients = clients
        self._read_decoder = read_decoder

    def enqueue(
        self, payload: object = None, *, tx: "Transaction | None" = None, **options: Any
    ) -> Handle[R_co] | None:
        """Create a job of this task. The options are those of `Client.create`.

        With `tx` the job exists exactly if that transaction commits, and there is no handle.
        """
        fields = self._fields(payload, options)
        if tx is not None:
            library_of(tx).write(tx, self.clients.blocking, [self._entry(**fields)])
            return None
        return Handle(self.clients.blocking.create(self._task, **fields), self)

    async def aenqueue(
        self, payload: object = None, *, tx: "Transaction | None" = None, **options: Any
    ) -> Handle[R_co] | None:
        """`enqueue`, for asyncio."""
        fields = self._fields(payload, options)
        if tx is not None:
            await library_of(tx).awrite(tx, self.clients.blocking, [self._entry(**fields)])
            return None
        return Handle(await self.clients.awaited.create(self._task, **fields), self)

    def put(self, name: str, payload: object = None, **options: Any) -> Handle[R_co]:
        """Create or replace the job of this name. The options are those of `Client.put`."""
        if "tx" in options:
            raise TypeError(
                "`put` takes no `tx`, since a late repeat could undo a newer change:"
                " use `enqueue(name=..., tx=...)`, or enqueue a task that calls `put`"
            )
        fields = self._fields(payload, options)
        return Handle(self.clients.blocking.put(name, self._task, **fields), self)

    def enqueue_many(
        self,
        payloads: Iterable[object],
        *,
        idempotency_key: str | None = None,
        tx: "Transaction | None" = None,
        **options: Any,
    ) -> list[Handle[R_co]] | None:
        """Create a job for each payload, all with the same options.

        They go in batches. After an error, the same call with the error's `idempotency_key`
        creates only those that are missing.
        """
        if isinstance(payloads, str | bytes | Mapping):
            raise TypeError("`enqueue_many` takes a list of payloads: for one, use `enqueue`")
        key = key_or_new(idempotency_key)
        if tx is not None:
            if options.get("name") is not None:
                raise TypeError("a `name` belongs to one job: give it to `enqueue`")
            now, batches = datetime.now(UTC), enumerate(self._batches(payloads, options))
            entries = [entry_of_batch(batch, _batch_key(key, n), now) for n, batch in batches]
            library_of(tx).write(tx, self.clients.blocking, entries)
            return None
        handles: list[Handle[R_co]] = []
        for number, batch in enumerate(list(self._batches(payloads, options))):
            own_key = _batch_key(key, number)
            try:
                jobs = self.clients.blocking.create_many(batch, idempotency_key=own_key)
            except TickwheelError as error:
                error.idempotency_key = key
                if handles:
                    error.add_note(f"The first {len(handles)} jobs were created before this batch.")
                raise
            handles += [Handle(job, self) for job in jobs]
        return handles

    def typed(self, result: object) -> R_co:
        try:
            return self._decode(Raw(encode_json(result)))
        except (Invalid, DecodeError, ValueError, TypeError) as error:
            raise TickwheelError(
                f"the job succeeded, but its result cannot be read as `{self._task}` annotates it"
                f" ({error}): `Client.result` gives it as it was stored",
                "invalid_result",
            ) from None

    @cached_property
    def _decode(self) -> Callable[[Raw], R_co]:
        """Read at first use, since an annotation may name what its module defines further down."""
        return self._read_decoder()

    def _fields(self, payload: object, options: Mapping[str, Any]) -> dict[str, Any]:
        return dict(payload=payload, **{**self._defaults, **options})

    def _entry(
        self, name: str | None = None, idempotency_key: str | None = None, **options: Any
    ) -> Entry:
        fields = dict(**given(type=self._task, name=name), **options)
        return entry_of(fields, key_or_new(idempotency_key))

    def _batches(
        self, payloads: Iterable[object], options: Mapping[str, Any]
    ) -> Iterator[list[JobFields]]:
        shared = dict(type=self._task, **self._fields(None, options))
        body = cast(dict[str, Any], job_body(shared))
        if "after" in body:
            shared["after"] = body["after"]  # it may have been an iterator
        overhead = len(encode_json(body))
        texts = map(encode_json, payloads)
        for batch in in_batches(texts, (lambda text: len(text) + overhead, BATCH_BYTES)):
            yield [cast(JobFields, {**shared, "payload": Raw(text)}) for text in batch]


def _batch_key(key: str, number: int) -> str:
    return sha256(f"{number} {key}".encode()).hexdigest() if number else key
