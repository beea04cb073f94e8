"""What limits and alerts share: how one is saved and deleted, and what is said of that."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ....domain.callers import Call
from ....domain.jobs.checks import check_name
from ....domain.problems import (
    Forbidden,
    Invalid,
    Mistakes,
    NotFound,
    Problem,
    Unavailable,
    VersionMismatch,
)
from ..receipts import Notice
from ..visit import Redirect, Visit, address

T = TypeVar("T")
Texts = dict[str, str]


class Form(NamedTuple):
    texts: Mapping[str, str]
    seen: str = ""  # the digest of what is being edited; empty for a new one
    mistakes: Mapping[str, list[str]] = {}  # by field, or under "" for the whole form


def digest(stored: object) -> str:
    """Stands in for a version, which only jobs have."""
    return hashlib.sha256(repr(stored).encode()).hexdigest()[:16]


def by_field(problems: Iterable[Problem], fields: Iterable[str]) -> dict[str, list[str]]:
    known, found = set(fields), dict[str, list[str]]()
    for problem in problems:
        path = problem.field or ""
        field = next((name for name in (path, path.partition(".")[0]) if name in known), "")
        found.setdefault(field, []).append(problem.detail)
    return found


async def if_there(reading: Awaitable[T]) -> T | None:
    with suppress(NotFound):
        return await reading
    return None


async def save(
    visit: Visit,
    kind: str,
    texts: Texts,
    present: str,
    found: Mistakes,
    put: Callable[[Call, str], Awaitable[object]],
    is_stored: Callable[[], Awaitable[bool]],
) -> Redirect | Form:
    """Unless a mistake has been `found`. `present` is the digest of what has the name now, if any.

    Neither a new one nor an edit replaces what its author has not seen. That is no clash if it is
    just what the form asks for, as after the first of a double click.
    """
    seen, name = visit.fields["seen"], found.of(check_name, texts["name"], "name")
    clash = None if seen == present else _clash(kind, texts["name"], seen, present)
    page, facts = address(f"{kind}s", name=name), {"name": name}
    if name and not (found or clash):
        condition = "if_match" if present else "if_none_match"
        try:
            await put(replace(visit.call, **{condition: "*"}), name)
        except VersionMismatch:
            clash = Invalid(f"someone has just created or deleted this {kind}: save again")
        except (Invalid, Forbidden, Unavailable) as problem:
            found.add(problem)
        else:
            return Redirect(page, "change" if present else "create", facts)
    if clash:
        if not found and await is_stored():
            return Redirect(page, "keep", facts)
        found.add(clash)
    return Form(texts, seen and present, by_field(found, texts))


def _clash(kind: str, name: str, seen: str, present: str) -> Invalid:
    if not seen:
        return Invalid(f"the {kind} `{name}` exists already: choose another name", field="name")
    if not present:
        return Invalid(f"the {kind} has been deleted meanwhile: save to create it again")
    words = f"someone has changed the {kind} meanwhile, to what is shown above"
    return Invalid(f"{words}: save again to replace that")


async def delete(
    visit: Visit, kind: str, remove: Callable[[Call, str], Awaitable[None]]
) -> Redirect:
    name, action = visit.fields["name"], "delete"
    try:
        await remove(visit.call, name)
    except NotFound:
        action = "miss"
    return Redirect(address(f"{kind}s"), action, {"name": name[:200]})


async def notices(
    visit: Visit, kind: str, read: Callable[[Call, str], Awaitable[object]]
) -> list[Notice]:
    done = visit.done
    if not (done and done.is_fresh(visit.now) and "name" in done.facts):
        return []
    named = f"The {kind} `{done.facts['name']}`"
    exists = await if_there(read(visit.call, done.facts["name"])) is not None
    match done.action, exists:
        case "create" | "change" | "delete" as action, _ if exists != (action == "delete"):
            return [Notice("good", f"{named} was {action}d.")]
        case "keep", True:
            return [Notice("good", f"{named} is saved as you entered it.")]
        case "miss", False:
            return [Notice("warn", f"{named} was gone already, so nothing was deleted.")]
    return []
