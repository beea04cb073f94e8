"""A task's function with its methods: how it gets them, and how type checkers see them."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, Unpack, overload

from ..client.arguments import EnqueueOptions, ManyOptions, PutOptions
from ..client.enqueuing import Clients, Enqueuer
from ..client.handles import Handle
from .context import Context
from .functions import result_decoder

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)
Function_co = TypeVar("Function_co", covariant=True)
Returned_co = TypeVar("Returned_co", covariant=True)

_METHODS = ("enqueue", "aenqueue", "enqueue_many", "put")


def add_methods(
    function: Callable[..., Any], task: str, defaults: Mapping[str, Any], clients: Clients
) -> None:
    """Leaves alone what `function` has already, whether its own or from an earlier name."""
    enqueuer = Enqueuer(task, defaults, clients, partial(result_decoder, function))
    for name in _METHODS:
        present = getattr(function, name, None)
        # `functools.wraps` copies those of the function that it wraps, which is another task.
        copied = present is getattr(getattr(function, "__wrapped__", None), name, None)
        if present is None or (copied and isinstance(getattr(present, "__self__", None), Enqueuer)):
            with suppress(AttributeError, TypeError, ValueError):  # it takes no attributes
                setattr(function, name, getattr(enqueuer, name))


class _OnlyCtx(Protocol):
    def __call__(self, *, ctx: Context) -> object: ...


class _ThenCtx(Protocol[T_contra]):
    def __call__(self, payload: T_contra, /, *, ctx: Context) -> object: ...


class _ByName(Protocol[T_contra]):
    def __call__(self, *, payload: T_contra) -> object: ...


class _ByNameWithCtx(Protocol[T_contra]):
    def __call__(self, *, payload: T_contra, ctx: Context) -> object: ...


class _ByNameAfterCtx(Protocol[T_contra]):
    def __call__(self, ctx: Context, /, *, payload: T_contra) -> object: ...


class _Called(Protocol[Function_co]):
    """mypy infers nothing from a bare union as the type of `self`, but does from one in here."""

    @property
    def __call__(self) -> Function_co: ...


# The places where a function can take its payload. mypy infers `T` from a union only if all its
# members find it in the same parameter, so each place needs an overload of its own.
_TakesNothing: TypeAlias = Callable[[], object] | Callable[[Context], object] | _OnlyCtx
_TakesFirst: TypeAlias = _Called[
    Callable[[T], object] | Callable[[T, Context], object] | _ThenCtx[T]
]
_TakesSecond: TypeAlias = _Called[Callable[[Context, T], object] | _ByNameAfterCtx[T]]
_TakesByName: TypeAlias = _Called[_ByName[T] | _ByNameWithCtx[T]]


class Task(Protocol[P, Returned_co, R]):
    """A function that takes `P` and returns `Returned_co`. Its jobs give `R`."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Returned_co: ...

    @overload
    def enqueue(self: _TakesNothing, **options: Unpack[EnqueueOptions]) -> Handle[R]: ...
    @overload
    def enqueue(
        self: _TakesFirst[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...
    @overload
    def enqueue(
        self: _TakesSecond[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...
    @overload
    def enqueue(
        self: _TakesByName[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...

    @overload
    async def aenqueue(self: _TakesNothing, **options: Unpack[EnqueueOptions]) -> Handle[R]: ...
    @overload
    async def aenqueue(
        self: _TakesFirst[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...
    @overload
    async def aenqueue(
        self: _TakesSecond[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...
    @overload
    async def aenqueue(
        self: _TakesByName[T], payload: T, **options: Unpack[EnqueueOptions]
    ) -> Handle[R]: ...

    @overload
    def enqueue_many(
        self: _TakesFirst[T], payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> list[Handle[R]]: ...
    @overload
    def enqueue_many(
        self: _TakesSecond[T], payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> list[Handle[R]]: ...
    @overload
    def enqueue_many(
        self: _TakesByName[T], payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> list[Handle[R]]: ...

    @overload
    def put(self: _TakesNothing, name: str, **options: Unpack[PutOptions]) -> Handle[R]: ...
    @overload
    def put(
        self: _TakesFirst[T], name: str, payload: T, **options: Unpack[PutOptions]
    ) -> Handle[R]: ...
    @overload
    def put(
        self: _TakesSecond[T], name: str, payload: T, **options: Unpack[PutOptions]
    ) -> Handle[R]: ...
    @overload
    def put(
        self: _TakesByName[T], name: str, payload: T, **options: Unpack[PutOptions]
    ) -> Handle[R]: ...


class Decorator(Protocol):
    """What `worker.task(...)` gives."""

    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Task[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R, R]: ...
