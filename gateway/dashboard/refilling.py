"""Puts what was posted back into the form that it came from, in a page that is already rendered.

No template needs to know of this, so it holds for every form.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from html.parser import HTMLParser
from itertools import accumulate
from urllib.parse import unquote, urlsplit

from .guard import FORM_FIELDS

_CONTROLS = ("input", "textarea", "select", "button")
_TICKED = ("checkbox", "radio")

_Posted = dict[str, list[str]]
_Edit = tuple[int, int, str]  # from, to, and what takes that place


@dataclass(eq=False)
class _Tag:
    tag: str
    attributes: dict[str, str]
    start: int
    end: int
    within: list["_Tag"]  # the forms, dialogs and details around it
    options: list["_Tag"] = field(default_factory=list)
    text: str = ""

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "")

    @property
    def kind(self) -> str:
        return self["type"] or {"input": "text", "button": "submit"}.get(self.tag, self.tag)

    @property
    def value(self) -> str:
        return self.attributes.get("value", "on" if self.kind in _TICKED else self.text.strip())

    def having(self, name: str, value: str | None) -> _Edit:
        attributes = self.attributes | {name: value}
        written = (f' {n}="{escape(v)}"' for n, v in attributes.items() if v is not None)
        return self.start, self.end, f"<{self.tag}{''.join(written)}>"


class _Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.forms: list[_Tag] = []
        self._controls: list[_Tag] = []
        self._open: list[_Tag] = []
        self._select: _Tag | None = None
        self._lines = [0, *accumulate(len(line) + 1 for line in html.split("\n"))]
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        line, column = self.getpos()
        start = self._lines[line - 1] + column
        end = start + len(self.get_starttag_text() or "")
        found = _Tag(tag, {name: value or "" for name, value in attrs}, start, end, [*self._open])
        if tag in ("form", "dialog", "details"):
            self._open.append(found)
        if tag == "form" and found["method"] == "post":
            self.forms.append(found)
        elif tag == "option" and self._select:
            self._select.options.append(found)
        elif tag in _CONTROLS:
            self._controls.append(found)
            self._select = found if tag == "select" else None

    def handle_data(self, data: str) -> None:
        if self._select and self._select.options:
            self._select.options[-1].text += data

    def handle_endtag(self, tag: str) -> None:
        if self._open and self._open[-1].tag == tag:
            self._open.pop()
        elif tag == "select":
            self._select = None

    def controls_of(self, form: _Tag) -> list[_Tag]:
        return [
            control
            for control in self._controls
            if (control["form"] == form["id"] if control["form"] else form in control.within)
        ]


def refill(html: str, action: str, pairs: Sequence[tuple[str, str]]) -> str | None:
    """None unless the page has a form for that action with a place for every value.

    So a page that has lost a filter, or a row that was ticked, is never taken for the right one.
    """
    posted: _Posted = defaultdict(list)
    for name, value in pairs:
        posted[name].append(value)
    page, fitting = _Page(html), []
    for form in page.forms:
        controls = page.controls_of(form)
        targets = {form["action"], *(control["formaction"] for control in controls)}
        named = [control for control in controls if control["name"] not in ("", *FORM_FIELDS)]
        if _path(action) in map(_path, targets) and _has_room(named, posted):
            fitting.append(named)
    if not fitting:
        return None
    # Each row of a list may have the same form, but for its hidden values.
    best = max(fitting, key=lambda its: sum(c.value in posted.get(c["name"], ()) for c in its))
    pieces, done = [], 0
    for start, end, text in sorted(set(_edits(html, best, posted))):
        pieces += [html[done:start], text]
        done = end
    return "".join([*pieces, html[done:]])


def _path(address: str) -> str:
    return unquote(urlsplit(address).path)


def _has_room(controls: list[_Tag], posted: _Posted) -> bool:
    choices, places = set(), defaultdict[str, int](int)
    for control in controls:
        if control.kind == "submit":
            # Whichever was pressed, the user presses one again.
            choices |= {(control["name"], value) for value in posted.get(control["name"], ())}
        elif control.kind in (*_TICKED, "select"):
            choices |= {(control["name"], each.value) for each in control.options or [control]}
        elif control.kind != "hidden" or control.value:
            places[control["name"]] += 1
    return all(
        sum(bool(value) and (name, value) not in choices for value in values) <= places[name]
        for name, values in posted.items()
    )


def _edits(html: str, controls: list[_Tag], posted: _Posted) -> Iterator[_Edit]:
    # Typed text goes with the hidden values of its time, such as the version that was edited.
    # A form that only confirms keeps the new ones, since those are what its page now describes.
    is_edit = any(control.kind in ("text", "textarea") for control in controls)
    coming = {name: iter(values) for name, values in posted.items()}
    for control in controls:
        values, is_changed = posted.get(control["name"], []), False
        if control.kind in ("submit", "button"):
            is_changed = control.value in values
        elif control.kind in _TICKED:
            is_ticked = control.value in values
            is_changed = is_ticked != ("checked" in control.attributes)
            yield control.having("checked", "" if is_ticked else None)
        elif control.kind == "select" and values:
            for option in control.options:
                is_chosen = option.value in values
                is_new = bool(option.value) and "selected" not in option.attributes
                is_changed |= is_chosen and is_new
                yield option.having("selected", "" if is_chosen else None)
        elif is_edit or control.kind != "hidden":
            if (value := next(coming.get(control["name"], iter(())), None)) is None:
                continue
            is_changed = value not in ("", control.value) and control.kind != "hidden"
            if control.kind == "textarea":
                # A browser drops the first line end.
                yield control.end, html.index("</textarea>", control.end), f"\n{escape(value)}"
            else:
                yield control.having("value", value)
        if is_changed:
            yield from (tag.having("open", "") for tag in control.within if tag.tag != "form")
