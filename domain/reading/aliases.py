"""The aliases of fields, and what to say about a name that is neither a field nor an alias."""

import difflib
import re
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Raw

from ..models import Job
from ..problems import Invalid, as_key, quoted
from ..schedule import Schedule

ALIASES = {
    "taskId": "type",
    "parameters": "payload",
    "expression": "cron",
    "executeAt": "runAt",
}
_LEADING_NAME = re.compile(r"^(schedule\.|)(\w+)")

# For each `type` of schedule, the fields that can say when it fires.
SCHEDULE_TYPES = {
    "cron": ("expression", "cron"),
    "once": ("executeAt", "runAt", "delay"),
    "immediate": (),
}
_WHEN = ("expression", "cron", "executeAt", "runAt", "delay", "every")

# Other schedulers' words, too far from ours for a spelling check to find.
_SYNONYMS = {
    "url": "target",
    "task": "type",
    "secret": "signingSecret",
    "data": "payload",
    "args": "payload",
    "tags": "labels",
    "tz": "timezone",
    "interval": "every",
    "items": "jobs",
}


def canonical_name(name: str, known: Collection[str], at: str = "", noun: str = "field") -> str:
    """The field that `name` is or stands for, which must be among the `known`."""
    if (first := ALIASES.get(name, name)) in known:
        return first
    raise Invalid(f"unknown {noun} {quoted(at + name)}: {_advice(name, known)}", field=as_key(name))


def without_aliases(path: str) -> str:
    """A path such as `schedule.expression`, as a problem's `field` has it: `schedule.cron`."""
    return _LEADING_NAME.sub(lambda m: m[1] + ALIASES.get(m[2], m[2]), path)


def without_schedule_type(given: Mapping[str, Raw], at: str) -> Mapping[str, Raw]:
    """Takes out `type`, having checked that the other fields agree with it."""
    fields = {name: raw for name, raw in given.items() if name != "type"}
    if bytes(given.get("type", b"null")) == b"null":
        return fields
    try:
        kind = msgspec.json.decode(given["type"], type=str).strip().lower()
        expected = SCHEDULE_TYPES[kind]
    except (msgspec.ValidationError, KeyError):
        raise Invalid(
            f"`{at}type` must be `cron`, `once` or `immediate`, not"
            f" {quoted(bytes(given['type']).decode())}; with `every`, leave it out",
            field="type",
        ) from None
    present = [name for name in _WHEN if bytes(fields.get(name, b"null")) != b"null"]
    for name in present:
        if name not in expected:
            raise Invalid(
                f"`{at}{name}` does not go with the type `{kind}`: remove one of them",
                field=ALIASES.get(name, name),
            )
    if expected and not present:
        for name in fields:
            canonical_name(name, Schedule.__struct_encode_fields__, at)
        raise Invalid(
            f"`{at}{expected[0]}` is missing: the type `{kind}` needs it",
            field=ALIASES[expected[0]],
        )
    return fields


def _advice(name: str, known: Collection[str]) -> str:
    if name in ("userId", "tenant", "tenantId"):
        return "remove it, since the API key says whose job it is"
    if name == "unreadable" and "payload" in known:
        return "give the fields that it lists, which the server could not read, and remove it"
    if "schedule" in known:
        if ALIASES.get(name, name) in Schedule.__struct_encode_fields__:
            return "put it inside `schedule`"
        if name in Job.__struct_encode_fields__ and "payload" in known:
            return "remove it, since Tickwheel sets it"
    spellings = [*known, *(alias for alias, field in ALIASES.items() if field in known)]
    by_letters = {spelling.lower(): spelling for spelling in spellings}
    by_letters |= {word: ours for word, ours in _SYNONYMS.items() if ours in known}
    letters = name[:64].lower().replace("_", "").replace("-", "")
    if near := difflib.get_close_matches(letters, by_letters, n=1, cutoff=0.7):
        return f"did you mean `{by_letters[near[0]]}`?"
    if not known:
        return "remove it, since this request takes none"
    return "the known ones are " + ", ".join(f"`{option}`" for option in known)
