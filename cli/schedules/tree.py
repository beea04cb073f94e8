"""Reads YAML into a tree that knows its lines and guesses no types.

A scalar stays the text that was typed, so `no`, `12:30`, `0755` and `2027-03-01` mean nothing
until a field gives them a meaning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml

from ...domain.jobs.checks import MAX_NESTING
from ...domain.problems import Invalid, quoted
from .source import NOT_UTF8, Source

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPEST = MAX_NESTING + 8
# Aliases of aliases grow exponentially, and a small file would take all memory.
_MOST_REPEATED = 5_000_000
_STRING_TAG = "tag:yaml.org,2002:str"
_BARE_CRON = re.compile(
    r"^(?P<key>[ -]*(?:cron|expression): +)(?P<cron>(?:@|\*[ /,])[^\n]*?)(?: +#[^\n]*| *)$", re.M
)
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^ *```": "this fence of a Markdown block came with the text, so remove it",
    r"(^|[{,]) *\* *:": 'for every task write `"*"`, with the quotes',
    r"(cron|expression): +([*@]|[^\"' ][^,}]*[?#].*\})": "put the cron expression in quotes",
    r"[{\[].*\$\{": "within `{}` and `[]`, put a value that has `${...}` in quotes",
    r": .*: |: +[^\w\"'{/]": "if a value has `: ` or starts with a sign, put it in quotes",
    r"": "check the indentation, quotes and brackets here and above",
}


@dataclass(frozen=True, slots=True)
class Node:
    line: int  # of its key, if it has one
    value: "str | list[Node] | dict[str, Node]"
    plain: bool = False  # a scalar without quotes
    size: int = 1
    depth: int = 0

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")

    def walk(self, path: str = "") -> Iterator[tuple[str, "Node"]]:
        """Every node below this one, with a path such as `schedule.cron` or `on[1]`."""
        children = []
        if isinstance(self.value, dict):
            children = [(f"{path}.{k}" if path else k, node) for k, node in self.value.items()]
        elif isinstance(self.value, list):
            children = [(f"{path}[{n}]", node) for n, node in enumerate(self.value)]
        for way, child in children:
            yield way, child
            yield from child.walk(way)


def read_tree(source: Source) -> Node:
    """Notes the mistakes that it can read past, and raises at any other."""
    text = source.text
    unreadable = NOT_UTF8.search(text) or yaml.reader.Reader.NON_PRINTABLE.search(text)
    if unreadable:
        line = text.count("\n", 0, unreadable.start()) + 1
        if NOT_UTF8.match(unreadable[0]):
            raise _fatal(source, line, "this line is not UTF-8: save the file as UTF-8")
        raise _fatal(source, line, f"YAML does not allow {quoted(unreadable[0])}: remove it")
    try:
        return _Builder(source, text).document()
    except yaml.MarkedYAMLError as error:
        if not _BARE_CRON.search(text):
            raise _syntax_error(source, error) from None
    # The commonest slip is repaired in memory, so that it does not hide the file's other mistakes.
    for number, content in enumerate(text.split("\n"), 1):
        if bare := _BARE_CRON.match(content):
            advice = quoted(f'"{bare["cron"]}"')
            source.mistake(number, f"in YAML no value starts with `*` or `@`: write {advice}")
    try:
        return _Builder(source, _BARE_CRON.sub(r'\g<key>"\g<cron>"', text)).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(source, error) from None


class _Builder:
    def __init__(self, source: Source, text: str) -> None:
        self._source = source
        self._events = yaml.parse(text, _Loader)
        self._anchors: dict[str, Node] = {}
        self._repeated = 0

    def document(self) -> Node:
        documents = [
            self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)
        ]
        first, *others = [node for node in documents if not node.is_null] or [Node(1, {})]
        if others:
            self._source.mistake(others[0].line, "a second document starts here: remove the `---`")
        return first

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        assert event.start_mark
        line = event.start_mark.line + 1
        alias = self._alias(event.anchor or "", line) if type(event) is yaml.AliasEvent else None
        if depth + (alias.depth if alias else 0) > _DEEPEST:
            raise _fatal(self._source, line, f"this nests over {MAX_NESTING} deep: flatten it")
        if alias:
            return alias
        if (tag := getattr(event, "tag", None)) not in (None, _STRING_TAG):
            self._source.mistake(line, f"YAML takes {quoted(tag)} for a tag: use quotes")
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and not tag
            node = Node(line, event.value, plain, size=1 + len(event.value) // 32)
        else:
            items = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                items.append(self._node(inner, depth + 1))
            node = Node(
                line,
                self._mapping(items) if isinstance(event, yaml.MappingStartEvent) else items,
                size=1 + sum(item.size for item in items),
                depth=1 + max((item.depth for item in items), default=0),
            )
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            advice = "define it above, or put the value in quotes"
            raise _fatal(self._source, line, f"there is no anchor {quoted('&' + name)}: {advice}")
        self._repeated += self._anchors[name].size
        if self._repeated > _MOST_REPEATED:
            raise _fatal(self._source, line, "the aliases repeat too much: split the file")
        return self._anchors[name]

    def _mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                self._source.mistake(key.line, "a key must be text: put it in quotes")
            elif key.plain and key.value == "<<":
                for part in node.value if isinstance(node.value, list) else [node]:
                    if isinstance(part.value, dict):
                        merged |= {k: v for k, v in part.value.items() if k not in merged}
                    else:
                        self._source.mistake(key.line, "`<<` takes a mapping, as in `<<: *common`")
            elif key.value in own:
                first = own[key.value].line
                self._source.mistake(
                    key.line, f"{quoted(key.value)} is given on line {first} too: keep one"
                )
            else:
                own[key.value] = node if node.line == key.line else replace(node, line=key.line)
        return merged | own


def _syntax_error(source: Source, error: yaml.MarkedYAMLError) -> Invalid:
    """The line itself is not shown: it may hold a secret."""
    lines = source.text.rstrip("\n").split("\n")
    mark = error.problem_mark
    # An open quote or a missing colon is noticed further down than it is.
    if error.context_mark and (error.context or "").startswith("while scanning"):
        mark = error.context_mark
    line = min(mark.line + 1, len(lines)) if mark else 1
    hint = next(hint for sign, hint in _HINTS.items() if re.search(sign, lines[line - 1]))
    return _fatal(source, line, f"this is not YAML ({error.problem}): {hint}")


def _fatal(source: Source, line: int, text: str) -> Invalid:
    source.mistake(line, text)
    return source.refusal()
