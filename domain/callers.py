"""Who is asking, and what came with the request besides its body."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

Versions = frozenset[int] | Literal["*"]


class Caller(Struct, frozen=True, kw_only=True):
    """The holder of an API key, with what its tenant may do."""

    tenant: str
    key_id: str
    read_only: bool = False
    tasks: list[str] | None = None
    max_active_jobs: int | None = None
    max_request_rate: int | None = None
    held: list[str] = []  # the tasks on hold, or `*`, when the key was checked


class Call(Struct, frozen=True):
    caller: Caller
    idempotency_key: str | None = None
    if_match: Versions | None = None  # the versions that the caller expects
    traceparent: str | None = None
    if_none_match: Versions | None = None  # and those that it refuses


class Answer(Struct, Generic[T], frozen=True):
    """The result of a request that may be a repeat of an earlier one."""

    value: T
    replayed: bool = False
