"""Reads one job, limit or alert of a schedules file, with the checks that the server makes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec import inspect as shapes

from ...domain.problems import Problem, quoted
from ...domain.reading.aliases import ALIASES, without_aliases
from ...domain.reading.fields import choices_of, fields_of, read_struct
from .payloads import NUMBER, Number, Value, to_json
from .source import Source
from .tree import Node
from .variables import Variables, without_secrets

R = TypeVar("R", bound=Struct)

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PAYLOAD_TRUTH = re.compile("true|True|TRUE|false|False|FALSE")
_PADDED_NUMBER = re.compile(r"\+?0*([0-9]+)")


@dataclass(frozen=True)
class Entry(Generic[R]):
    name: str
    request: R
    node: Node
    variables: Variables

    def explain(self, message: str, field: str | None = None) -> tuple[int, str]:
        """The line of that field of this entry, and the message about it fit to show."""
        return _line_of(self.node, field), without_secrets(message, self.variables.secrets)


def read_request(
    source: Source, node: Node, variables: Variables, kind: type[R], check: Callable[[R], object]
) -> R | None:
    """Notes the entry's mistakes in `source`. None if it has any."""
    assert isinstance(node.value, dict)
    # Within a payload, a key without a value is data like any other.
    emptied = {
        path: inner
        for path, inner in node.walk()
        if is_emptied(inner) and (_top(path) != "payload" or path in node.value)
    }
    for path, inner in emptied.items():
        source.mistake(inner.line, f"{quoted(path)} has no value: give it one, or remove the line")
    typed = _typed_fields(node.value, kind)
    try:
        request = read_struct({k: Raw(to_json(v).encode()) for k, v in typed.items()}, kind)
        check(request)
    except Problem as problem:
        unfilled = set(map(_top, [*variables.unfilled, *emptied]))
        filled = set(map(_top, variables.written))
        for error in problem.errors:
            # A missing value is a mistake already, and explains its field's others.
            if (top := _top(error.field or "")) not in unfilled:
                secrets = variables.secrets if top in filled or not top else ()
                source.mistake(_line_of(node, error.field), without_secrets(error.detail, secrets))
        return None
    return None if variables.unfilled or emptied else request


def is_emptied(node: Node) -> bool:
    """YAML reads it as null, but mostly it is what is left when lines are commented out."""
    return node.plain and node.value == ""


def _top(path: str) -> str:
    return re.split(r"[.\[]", without_aliases(path))[0]


def _line_of(node: Node, field: str | None) -> int:
    """Of the field, or else of the nearest thing around it that the file has."""
    lines = {without_aliases(path): inner.line for path, inner in node.walk()}
    around = [path for path in lines if f"{field}.".startswith((f"{path}.", f"{path}["))]
    return lines[max(around, key=len)] if field and around else node.line


def _typed_fields(fields: Mapping[str, Node], kind: type[Struct]) -> dict[str, Value]:
    known = fields_of(kind)
    values = {}
    for name, node in fields.items():
        field = known.get(ALIASES.get(name, name))
        values[name] = _typed(node, field.shape if field else shapes.RawType())
    return values


def _typed(node: Node, shape: shapes.Type) -> Value:
    """The value that the node stands for in a field of that shape. The field checks it later."""
    if node.is_null:
        return None
    for choice in choices_of(shape):
        match choice, node.value:
            case shapes.StructType(cls=kind), dict(fields):
                return _typed_fields(fields, kind)
            case shapes.DictType(value_type=inner), dict(fields):
                return {key: _typed(value, inner) for key, value in fields.items()}
            case shapes.ListType(item_type=inner), list(items):
                return [_typed(item, inner) for item in items]
            case shapes.ListType(item_type=inner), str():
                return _typed(node, inner)
            case shapes.StrType(), str(text):
                return text
            case shapes.BoolType(), str(text):
                return TRUTH.get(text.lower(), text)
            case shapes.IntType() | shapes.FloatType(), str(text) if NUMBER.fullmatch(text):
                return Number(text)
            case shapes.IntType(), str(text) if padded := _PADDED_NUMBER.fullmatch(text):
                return Number(padded[1])
    return _payload(node)


def _payload(node: Node) -> Value:
    """Only what JSON would take for a number, a truth value or null is one. The rest is text."""
    match node.value:
        case dict(fields):
            return {key: _payload(value) for key, value in fields.items()}
        case list(items):
            return [_payload(item) for item in items]
        case str(text) if node.plain and NUMBER.fullmatch(text):
            return Number(text)
        case str(text) if node.plain and _PAYLOAD_TRUTH.fullmatch(text):
            return TRUTH[text.lower()]
        case str(text):
            return None if node.is_null else text
