"""Writes schedules files that read back as they were meant, here and in other YAML readers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import yaml

from ...domain.text.printable import printable
from .payloads import NUMBER, Number, Value
from .variables import escaped

_MAPPINGS = ("commands", "holds")
_NO_FOLDING = 1 << 30
_OTHER_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


class Part(NamedTuple):
    """An item of a section, and the comments above it. With no fields, only the comments."""

    fields: Mapping[str, Value]
    comments: Sequence[str] = ()


def write_schedules(set_name: str | None, **sections: Sequence[Part]) -> str:
    blocks = [_dump({"set": set_name})] if set_name else []
    for title, parts in sections.items():
        if parts:
            items = ["".join(_lines(part, listed=title not in _MAPPINGS)) for part in parts]
            blocks.append(f"{title}:\n" + "\n".join(items))
    return "\n".join(blocks)


def _lines(part: Part, *, listed: bool) -> Iterator[str]:
    for comment in part.comments:
        yield f"  # {printable(comment.expandtabs())}".rstrip() + "\n"
    if part.fields:
        fields = dict(part.fields)
        for line in _dump([_escaped(fields)] if listed else fields).split("\n")[:-1]:
            if line != "...":
                yield f"  {line}\n" if line else "\n"


def _escaped(value: Value) -> Value:
    match value:
        case dict():
            return {key: _escaped(inner) for key, inner in value.items()}
        case list():
            return [_escaped(inner) for inner in value]
        case str():
            return escaped(value)
    return value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        style = None
        # A block that ends in a blank line would take in the blank line between two parts.
        if _OTHER_LINE_ENDS.search(text) or text == "\n" or text.endswith("\n\n"):
            style = '"'
        elif "\n" in text:
            style = "|"
        elif NUMBER.fullmatch(text) or "*" in text[:40]:
            style = '"' if text.isascii() and '"' not in text and "\\" not in text else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def number(self, number: Number) -> yaml.ScalarNode:
        # With the tag that its digits imply, it is written bare.
        tag = self.resolve(yaml.ScalarNode, number.digits, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, number.digits)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Number, _Dumper.number)


def _dump(value: Value) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)
