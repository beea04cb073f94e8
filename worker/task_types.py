"""How type checkers see a task's function and its methods.

Each method has an overload for each place where a function can take its payload, since mypy infers
`T` from a union only if all its members find it in the same parameter. It also infers nothing from
a union as the type of `self`, so the methods are objects, which have the signature as an argument.
"""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, Unpack, overload

from ..client.arguments import EnqueueOptions, ManyOptions, PutOptions, Transaction
from ..client.handles import Handle
from .context import Context

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Awaited = TypeVar("Awaited", bound=Awaitable[Any])
T_contra = TypeVar("T_contra", contravariant=True)
Function_co = TypeVar("Function_co", covariant=True)
Returned_co = TypeVar("Returned_co", covariant=True)
Made_co = TypeVar("Made_co", covariant=True)
Written_co = TypeVar("Written_co", covariant=True)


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


class _Enqueue(Generic[Function_co, Made_co, Written_co]):
    """Gives `Made_co`, or with a transaction `Written_co`."""

    @overload
    def __call__(
        self: "_Enqueue[_Nothing, R, Any]", *, tx: None = None, **options: Unpack[EnqueueOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_First[T], R, Any]",
        payload: T,
        *,
        tx: None = None,
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Second[T], R, Any]",
        payload: T,
        *,
        tx: None = None,
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Named[T], R, Any]",
        payload: T,
        *,
        tx: None = None,
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Nothing, Any, R]", *, tx: "Transaction", **options: Unpack[EnqueueOptions]
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_First[T], Any, R]",
        payload: T,
        *,
        tx: "Transaction",
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Second[T], Any, R]",
        payload: T,
        *,
        tx: "Transaction",
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_Enqueue[_Named[T], Any, R]",
        payload: T,
        *,
        tx: "Transaction",
        **options: Unpack[EnqueueOptions],
    ) -> R: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...


class _EnqueueMany(Generic[Function_co, Made_co]):
    @overload
    def __call__(
        self: "_EnqueueMany[_First[T], R]",
        payloads: Iterable[T],
        *,
        tx: None = None,
        **options: Unpack[ManyOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Second[T], R]",
        payloads: Iterable[T],
        *,
        tx: None = None,
        **options: Unpack[ManyOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Named[T], R]",
        payloads: Iterable[T],
        *,
        tx: None = None,
        **options: Unpack[ManyOptions],
    ) -> R: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_First[T], Any]",
        payloads: Iterable[T],
        *,
        tx: "Transaction",
        **options: Unpack[ManyOptions],
    ) -> None: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Second[T], Any]",
        payloads: Iterable[T],
        *,
        tx: "Transaction",
        **options: Unpack[ManyOptions],
    ) -> None: ...
    @overload
    def __call__(
        self: "_EnqueueMany[_Named[T], Any]",
        payloads: Iterable[T],
        *,
        tx: "Transaction",
        **options: Unpack[ManyOptions],
    ) -> None: ...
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


class _Function(Protocol[P, Returned_co]):
    __name__: str
    __qualname__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Returned_co: ...


class Task(_Function[P, R], Protocol[P, R]):
    """A function that takes `P` and returns `R`."""

    enqueue: _Enqueue[_Signature[P], Handle[R], None]
    aenqueue: _Enqueue[_Signature[P], Coroutine[Any, Any, Handle[R]], Coroutine[Any, Any, None]]
    enqueue_many: _EnqueueMany[_Signature[P], list[Handle[R]]]
    put: _Put[_Signature[P], Handle[R]]


class AsyncTask(_Function[P, Returned_co], Protocol[P, Returned_co]):
    """Its jobs give what `Returned_co` gives when it is awaited.

    A function that returns `Any` comes here too. Were the decorator to take the result's type
    apart, pyright would call that function async, and mypy would check none of its payloads.
    """

    @property
    def enqueue(
        self: "_Function[P, Awaitable[R]]",
    ) -> _Enqueue[_Signature[P], Handle[R], None]: ...
    @property
    def aenqueue(
        self: "_Function[P, Awaitable[R]]",
    ) -> _Enqueue[_Signature[P], Coroutine[Any, Any, Handle[R]], Coroutine[Any, Any, None]]: ...
    @property
    def enqueue_many(
        self: "_Function[P, Awaitable[R]]",
    ) -> _EnqueueMany[_Signature[P], list[Handle[R]]]: ...
    @property
    def put(self: "_Function[P, Awaitable[R]]") -> _Put[_Signature[P], Handle[R]]: ...


class Decorator(Protocol):
    """What `worker.task(...)` gives."""

    @overload
    def __call__(self, function: Callable[P, Awaited], /) -> AsyncTask[P, Awaited]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...
