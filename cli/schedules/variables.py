"""`${VARIABLE}` in a schedules file. Its value counts as a secret."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from ...domain.models import MASK
from .source import NOT_UTF8, Source
from .tree import Node

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?")
_QUOTED = re.compile(r"`[^`]*`")
_TELLING_LENGTH = 4


class Variables:
    """Fills in one part of a file, and remembers what it put where."""

    def __init__(self, source: Source, environment: Mapping[str, str]) -> None:
        self._source = source
        self._environment = environment
        self.secrets: set[str] = set()
        self.written: dict[str, str] = {}  # by path: the text as it is in the file
        self.unfilled: set[str] = set()  # paths

    def fill(self, node: Node, path: str = "") -> Node:
        match node.value:
            case dict(fields):
                at = path and f"{path}."
                return replace(node, value={k: self.fill(v, at + k) for k, v in fields.items()})
            case list(items):
                filled = [self.fill(item, f"{path}[{n}]") for n, item in enumerate(items)]
                return replace(node, value=filled)
            case str(text) if "${" in text:
                text = _REFERENCE.sub(lambda found: self._value(found, node.line, path), text)
                return replace(node, value=text, plain=False)
        return node

    def _value(self, found: re.Match[str], line: int, path: str) -> str:
        if found[0] == "$${":
            return "${"
        name = found["name"]
        value = self._environment.get(name or "", "")
        if not name:
            mistake = (
                "`${` must start a variable, as in `${TOKEN}`: for the signs alone write `$${`"
            )
        elif not value:
            # Build servers give an empty value for a secret that they do not have.
            state = "empty" if name in self._environment else "not set"
            mistake = f"the variable `{name}` is {state}: give it a value in the environment"
        elif NOT_UTF8.search(value):
            mistake = f"the variable `{name}` is not UTF-8"
        else:
            self.secrets.add(value)
            self.written[path] = found.string
            return value
        self._source.mistake(line, mistake)
        self.unfilled.add(path)
        return ""


def escaped(text: str) -> str:
    """What to write in a file so that it reads back as `text`."""
    return text.replace("${", "$${")


def without_secrets(message: str, secrets: Collection[str]) -> str:
    """Messages quote values cut, escaped or in another case, so a likeness hides a quotation."""
    if not secrets:
        return message
    pieces = {
        secret[start : start + _TELLING_LENGTH].lower()
        for secret in secrets
        for start in range(max(1, len(secret) - _TELLING_LENGTH + 1))
    }

    def hide(quotation: re.Match[str]) -> str:
        telling = any(piece in quotation[0].lower() for piece in pieces)
        return f"`{MASK}`" if telling else quotation[0]

    for secret in secrets:
        if len(secret) >= _TELLING_LENGTH:
            message = re.sub(re.escape(secret), MASK, message, flags=re.IGNORECASE)
    return _QUOTED.sub(hide, message)
