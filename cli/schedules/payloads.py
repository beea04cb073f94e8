"""Payloads as values whose numbers keep their digits."""

import json
import re
from typing import TypeAlias

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


class Number:
    """As a float, `1.10` and a 19-digit id would arrive as other text than was written."""

    def __init__(self, digits: str) -> None:
        self.digits = digits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self.digits == other.digits

    def __hash__(self) -> int:
        return hash(self.digits)


Value: TypeAlias = dict[str, "Value"] | list["Value"] | str | Number | int | float | bool | None


def from_json(text: bytes) -> Value:
    value: Value = json.loads(text, parse_int=Number, parse_float=Number)
    return value


def to_json(value: Value) -> str:
    match value:
        case Number():
            return value.digits
        case dict():
            return "{" + ",".join(f"{to_json(k)}:{to_json(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ",".join(map(to_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
