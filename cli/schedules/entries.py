"""Reads one job, limit or alert of a schedules file, with the checks that the server makes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec import inspect as shapes

from ...domain.problems import Problem
from ...domain.reading.aliases import SECOND_SPELLING
from ...domain.reading.fields import choices_of, fields_of, read_struct
from .payloads import NUMBER, Number, Value, to_json
from .source import Source
from .tree import Node
from .variables import Variables, without_secrets

R = TypeVar("R", bound=Struct)

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PAYLOAD_TRUTH = re.compile("true|True|TRUE|false|False|FALSE")
_PADDED_NUMBER = re.compile(r"\+?0*([0-9]+)")
# The other fields cannot be checked without these.
_STAND_INS = {"target": "https://example.com", "type": "task", "taskId": "task"}


@dataclass(frozen=True)
class Entry(Generic[R]):
    name: str
    request: R
    node: Node
    variables: Variables

    def explain(self, message: str) -> tuple[int, str]:
        """The line that a message about this entry concerns, and the message fit to show."""
        line = _locate(self.node, message)[1]
        return line, without_secrets(message, self.variables.secrets)


def read_request(
    source: Source, node: Node, variables: Variables, kind: type[R], check: Callable[[R], object]
) -> R | None:
    """A check stops at its first complaint, so it is repeated without the field at fault."""
    assert isinstance(node.value, dict)
    typed = _typed_fields(node.value, kind)
    fields = {name: Raw(to_json(value).encode()) for name, value in typed.items()}
    faulty: list[str] = []
    tried: list[Raw] = []

    def set_aside(name: str) -> None:
        faulty.append(name)
        fields.pop(name, None)
        if name in _STAND_INS and not (name != "target" and "target" in fields):
            fields[name] = Raw(to_json(_STAND_INS[name]).encode())

    for name in {_field_of(path, typed) for path in variables.unfilled}:
        set_aside(name)
    while True:
        try:
            request = read_struct(fields, kind)
            check(request)
            return None if faulty or tried else request
        except Problem as problem:
            detail = problem.detail
        path, line = _locate(node, detail)
        name = _field_of(path, typed)
        if faulty and (not path or any(f"`{other}`" in detail for other in faulty)):
            return None  # this complaint follows from an earlier one
        secret = not path or any(_field_of(at, typed) == name for at in variables.written)
        source.mistake(line, without_secrets(detail, variables.secrets if secret else ()))
        if not path or name in faulty:
            return None
        schedule = typed[name]
        if path == "schedule.timezone" and isinstance(schedule, dict) and "cron" in schedule:
            # An unknown zone is found first, and would hide a mistake in the expression.
            schedule["timezone"] = "UTC"
            fields[name] = Raw(to_json(schedule).encode())
            if fields[name] not in tried:
                tried.append(fields[name])
                continue
        set_aside(name)


def _field_of(path: str, fields: Mapping[str, Value]) -> str:
    return path if path in fields else re.split(r"[.\[]", path)[0]


def _locate(node: Node, message: str) -> tuple[str, int]:
    """The path and line of the first field or value that the message quotes."""
    nodes = dict(node.walk())
    names = re.findall(r"`([^`]*)`", message)
    if message.startswith("unknown time zone"):
        names = ["timezone"]
    for name in names:
        for spelling in (name, *(k for k, first in SECOND_SPELLING.items() if first == name)):
            for path in (spelling, f"schedule.{spelling}", f"headers.{name}", f"labels.{name}"):
                if path in nodes:
                    return path, nodes[path].line
    return "", node.line


def _typed_fields(fields: Mapping[str, Node], kind: type[Struct]) -> dict[str, Value]:
    known = fields_of(kind)
    values = {}
    for name, node in fields.items():
        field = known.get(SECOND_SPELLING.get(name, name))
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
            case shapes.StrType(), str(text):
                return text
            case shapes.BoolType(), str(text):
                return _TRUTH.get(text.lower(), text)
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
            return _TRUTH[text.lower()]
        case str(text):
            return None if node.is_null else text
