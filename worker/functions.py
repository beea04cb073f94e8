"""Reads a task function's signature once, so that each run only decodes and calls."""

import inspect
import re
import sys
import typing
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any

from msgspec import DecodeError, Raw

from ..domain.jobs.payloads import payload_decoder
from ..domain.problems import Invalid
from .context import Context
from .steering import InvalidPayload

_NULL = Raw(b"null")
_NAMES_CONTEXT = re.compile(r"""['"]?(tickwheel\.)?Context( \| None)?['"]?""")


class TaskFunction:
    """A function that takes a payload, a context, both or neither.

    Annotations may name what a module defines further down, so make this after imports are done.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = name = _name_of(function)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Invalid(f"the task `{name}` yields, so it would never run: return a value")

        self._decode: Callable[[Raw], Any] | None = None
        self._default: object = Parameter.empty
        # Where the payload (0) and the context (1) go.
        self._positions: list[int] = []
        self._keywords: dict[str, int] = {}
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            if (argument := self._argument_for(parameter)) is None:
                continue
            if parameter.kind is not Parameter.KEYWORD_ONLY and place == len(self._positions):
                self._positions.append(argument)
            else:
                self._keywords[parameter.name] = argument

    def call(self, payload: Raw, context: Context) -> Any:
        """Raises `InvalidPayload` for a payload that does not fit."""
        arguments = (self._decoded(payload), context)
        positional = map(arguments.__getitem__, self._positions)
        if not self._keywords:
            return self._function(*positional)
        keywords = {name: arguments[index] for name, index in self._keywords.items()}
        return self._function(*positional, **keywords)

    def _decoded(self, payload: Raw) -> object:
        if self._decode is None:
            return None
        if self._default is not Parameter.empty and payload == _NULL:
            return self._default
        try:
            return self._decode(payload)
        except (DecodeError, ValueError, TypeError, RecursionError) as error:
            message = f"the payload does not fit `{self._name}`: {error}"
            raise InvalidPayload(message) from None

    def _argument_for(self, parameter: Parameter) -> int | None:
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return None
        if _is_context(parameter):
            return 1
        has_default = parameter.default is not Parameter.empty
        is_option = has_default and parameter.kind is Parameter.KEYWORD_ONLY
        if self._decode is None and (parameter.name == "payload" or not is_option):
            self._decode = _decoder_for(self._function, parameter.annotation, f"`{parameter.name}`")
            self._default = parameter.default
            return 0
        if has_default:
            return None
        raise Invalid(
            f"the task `{self._name}` would get nothing for `{parameter.name}`: a task takes one "
            "payload and `ctx`, so gather its inputs in one dataclass or dict"
        )


def result_decoder(function: Callable[..., Any]) -> Callable[[Raw], Any]:
    """Reads a stored result as what `function` says that it returns."""
    return _decoder_for(function, inspect.signature(function).return_annotation, "its result")


def _decoder_for(
    function: Callable[..., Any], annotation: object, what: str
) -> Callable[[Raw], Any]:
    # Only this annotation is resolved: the others may be imported for type checkers alone.
    holder = SimpleNamespace(
        __annotations__={"it": Any if annotation is Parameter.empty else annotation}
    )
    try:
        hint = typing.get_type_hints(holder, _globals_of(function), include_extras=True)["it"]
        is_awaited = typing.get_origin(hint) in (Awaitable, Coroutine)
        return payload_decoder(typing.get_args(hint)[-1] if is_awaited else hint)
    except NameError as error:
        reason = f"{error}: define or import it at the top level of the module"
    except (TypeError, AttributeError, SyntaxError) as error:
        reason = str(error)
    raise Invalid(f"the task `{_name_of(function)}` cannot decode {what}: {reason}")


def _name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", repr(function))


def _is_context(parameter: Parameter) -> bool:
    annotation = parameter.annotation
    if parameter.name == "ctx" or annotation in (Context, Context | None):
        return True
    return isinstance(annotation, str) and _NAMES_CONTEXT.fullmatch(annotation) is not None


def _globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    inner = inspect.unwrap(function)
    if isinstance(inner, partial):
        return _globals_of(inner.func)
    return getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
