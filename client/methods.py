"""Lets one definition be a blocking method of `Client` and a coroutine of `AsyncClient`.

A definition only describes its call. These descriptors hand that to the client, and their
overloads give type checkers the exact parameters and result for each kind of client.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from .calls import Call, Listing

if TYPE_CHECKING:
    from .async_client import AsyncClient
    from .blocking_client import Client

P = ParamSpec("P")
T = TypeVar("T")


class _Definition:
    """At run time a client's class has ordinary functions, which `help` and mocks understand."""

    describe: Callable[..., Any]

    def blocking(self, perform: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(self.describe, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def method(client: object, /, *args: Any, **kwargs: Any) -> Any:
            return perform(client, self.describe(client, *args, **kwargs))

        return method

    def awaited(self, perform: Callable[..., Any]) -> Callable[..., Any]:
        start = self.blocking(perform)

        @wraps(start)
        async def method(client: object, /, *args: Any, **kwargs: Any) -> Any:
            return await start(client, *args, **kwargs)

        return method


class Single(_Definition, Generic[P, T]):
    """A method that makes one call."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[T]]) -> None:
        self.describe = describe

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, T]: ...
        @overload
        def __get__(
            self, client: AsyncClient, owner: type
        ) -> Callable[P, Coroutine[Any, Any, T]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> Callable[..., Any]: ...


class Paged(_Definition, Generic[P, T]):
    """A method that gives an iterator, which fetches pages as it goes."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Listing[T]]) -> None:
        self.describe = describe

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, Iterator[T]]: ...
        @overload
        def __get__(self, client: AsyncClient, owner: type) -> Callable[P, AsyncIterator[T]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> Callable[..., Any]: ...


def add_methods(
    client: type, call: Callable[..., Any], pages: Callable[..., Any], *, awaited: bool
) -> None:
    """Gives `client` a function for each definition that it inherits."""
    for name in dir(client):
        definition = getattr(client, name)
        if isinstance(definition, Paged):
            setattr(client, name, definition.blocking(pages))
        elif isinstance(definition, Single):
            setattr(client, name, (definition.awaited if awaited else definition.blocking)(call))
