"""A task's function with its methods: how it gets them, and how type checkers see them."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, Unpack, overload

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
Made_co = TypeVar("Made_co", covariant=True)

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


class _Signature(Protocol[P]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> object: ...


_Nothing: TypeAlias = Callable[[], object] | Callable[[Context], object] | _OnlyCtx
_First: TypeAlias = Callable[[T], object] | Callable[[T, Context], object] | _ThenCtx[T]
_Second: TypeAlias = Callable[[Context, T], object] | _ByNameAfterCtx[T]
_Named: TypeAlias = _ByName[T] | _ByNameWithCtx[T]


class _Enqueue(Generic[Function_co, Made_co]):
    @overload
    def __call__(self: "_Enqueue[_Nothing, R]", **options: Unpack[EnqueueOptions]) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_First[T], R]", payload: T, **options: Unpack[EnqueueOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Second[T], R]", payload: T, **options: Unpack[EnqueueOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Named[T], R]", payload: T, **options: Unpack[EnqueueOptions]
    ) -> R: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...


class _EnqueueMany(Generic[Function_co, Made_co]):
    @overload
    def __call__(
        self: "_EnqueueMany[_First[T], R]", payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Second[T], R]", payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Named[T], R]", payloads: Iterable[T], **options: Unpack[ManyOptions]
    ) -> R: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...


class _Put(Generic[Function_co, Made_co]):
    @overload
    def __call__(self: "_Put[_Nothing, R]", name: str, **options: Unpack[PutOptions]) -> R: ...
    @overload
    def __call__(
        self: "_Put[_First[T], R]", name: str, payload: T, **options: Unpack[PutOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Put[_Second[T], R]", name: str, payload: T, **options: Unpack[PutOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Put[_Named[T], R]", name: str, payload: T, **options: Unpack[PutOptions]
    ) -> R: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...


class Task(Protocol[P, Returned_co, R]):
    """A function that takes `P` and returns `Returned_co`. Its jobs give `R`."""

    __name__: str
    enqueue: _Enqueue[_Signature[P], Handle[R]]
    aenqueue: _Enqueue[_Signature[P], Coroutine[Any, Any, Handle[R]]]
    enqueue_many: _EnqueueMany[_Signature[P], list[Handle[R]]]
    put: _Put[_Signature[P], Handle[R]]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Returned_co: ...


class Decorator(Protocol):
    """What `worker.task(...)` gives."""

    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Task[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R, R]: ...
