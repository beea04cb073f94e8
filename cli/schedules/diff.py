"""What applying a file changes, put so that it can go into a build log.

A value that comes from a variable is shown as the file has it, `${TOKEN}`. What is stored may have
come from one that the file no longer has, so stored paths, bodies and payload texts are never
shown.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from yarl import URL

from ...domain.models import MASK
from ...domain.reading.aliases import without_aliases
from .payloads import Value, to_json
from .stored import Fields

Kind = Literal["limit", "hold", "alert", "job"]
Action = Literal["create", "update", "cancel", "lift"]

_SECRET_KEY = re.compile(r"secret|token|passw|credential|auth|key$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(r"secret|token|passw|credential|auth|key", re.IGNORECASE)
_NEVER_SHOWN = ("headers", "signingSecret")


class FieldChange(Struct):
    """The values are for people. None means that the field is absent."""

    field: str
    old: str | None
    new: str | None


class Change(Struct):
    kind: Kind
    name: str
    action: Action
    fields: list[FieldChange] = []


def differences(
    kind: Kind, old: Fields, new: Fields, written: Mapping[str, str]
) -> list[FieldChange]:
    """`written` has the file's text for each path that was filled from variables."""
    before, after = dict(_leaves(old)), dict(_leaves(new))
    written = {without_aliases(path): text for path, text in written.items()}
    # Where a variable's value cannot be traced to one leaf, its whole field is hidden.
    hidden = {_top(path) for path in written if path not in after}
    changes = []
    for path in after | before:
        if path in before and path in after and before[path] == after[path]:
            continue
        secret = path in written or _top(path) in hidden
        change = FieldChange(path, None, None)
        if path in before:
            gone = path not in after and _top(path) == "labels"
            change.old = MASK if secret or gone else _shown(kind, path, before[path], stored=True)
        if path in after:
            change.new = MASK if secret else _shown(kind, path, after[path], stored=False)
        if path in after and path in written and _top(path) not in _NEVER_SHOWN:
            change.new = written[path]
        changes.append(change)
    return changes


def _shown(kind: Kind, path: str, value: Value, *, stored: bool) -> str:
    top = _top(path)
    if top in _NEVER_SHOWN or (top == "body" and (stored or _SECRET_IN_TEXT.search(str(value)))):
        return MASK
    if top == "payload":
        is_secret = isinstance(value, str) and (stored or _SECRET_KEY.search(path))
        return MASK if is_secret else to_json(value)
    if top == "target" and URL(str(value)).absolute:
        # The path of a chat service's webhook is its password.
        url = URL(str(value))
        shown = url.origin() if stored or kind == "alert" else url.with_query(None)
        if shown.path == url.path and not url.query_string:
            return str(value)
        return f"{shown}{'/' if shown.path != url.path else '?'}{MASK}"
    return ", ".join(map(str, value)) if isinstance(value, list) else _text(value)


def _text(value: Value) -> str:
    return value if isinstance(value, str) else to_json(value)


def _leaves(fields: Fields) -> Iterator[tuple[str, Value]]:
    for name, value in fields.items():
        if name == "on":
            yield name, value
        elif value is not None and (value != {} or name == "payload"):
            yield from _below(name, value)


def _below(path: str, value: Value) -> Iterator[tuple[str, Value]]:
    if path == "after.jobs":
        yield path, value
    elif isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _below(f"{path}.{key}", inner)
    elif isinstance(value, list) and value:
        for number, inner in enumerate(value):
            yield from _below(f"{path}[{number}]", inner)
    else:
        yield path, value


def _top(path: str) -> str:
    return re.split(r"[.\[]", path)[0]
