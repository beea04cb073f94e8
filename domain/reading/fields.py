"""Reads a request field by field, so that an error can name the field and say what it takes."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
from msgspec import Raw, Struct
from msgspec import inspect as shapes

from ..jobs.checks import MAX_NESTING
from ..problems import Invalid, Mistakes, Problem, as_key, quoted
from ..requests import MAX_BATCH, BatchRequest, JobRequest
from ..schedule import ScheduleRequest
from .aliases import ALIASES, canonical_name, without_schedule_type
from .value_checks import VALUE_CHECKS

S = TypeVar("S", bound=Struct)

TOO_DEEP = f"the JSON nests deeper than {MAX_NESTING} levels: flatten it"

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_TEXT = msgspec.json.Decoder(str)


class Field(NamedTuple):
    attribute: str
    shape: shapes.Type
    required: bool


@cache
def fields_of(kind: type[Struct]) -> dict[str, Field]:
    """By their names in JSON."""
    (struct,) = choices_of(shapes.type_info(kind))
    return {
        field.encode_name: Field(field.name, field.type, field.required)
        for field in cast(shapes.StructType, struct).fields
    }


def choices_of(shape: shapes.Type) -> list[shapes.Type]:
    """The members of a union, or else the one shape, without descriptions."""
    if isinstance(shape, shapes.Metadata):
        return choices_of(shape.type)
    if isinstance(shape, shapes.UnionType):
        return [choice for member in shape.types for choice in choices_of(member)]
    return [shape]


def read_struct(given: Mapping[str, Raw], kind: type[S]) -> S:
    """A request of the wrong shape gets no further, so its refusal tells of wrong values too."""
    found = Mistakes()
    try:
        if (request := found.of(_read_shape, given, kind)) is None:
            for problem in _wrong_values(given, kind):
                found.add(problem)
    except RecursionError:
        found.add(Invalid(TOO_DEEP))
    found.refuse()
    return cast(S, request)


def _wrong_values(given: Mapping[str, Raw], kind: type[Struct]) -> Iterator[Problem]:
    if kind is BatchRequest:
        yield from _wrong_values_of_jobs(given.get("jobs", Raw()))
    for name, raw in given.items():
        field = fields_of(kind).get(ALIASES.get(name, name))
        if field and (check := VALUE_CHECKS.get(kind, {}).get(field.attribute)):
            try:
                value = read_value(raw, field.shape, name)
            except Invalid:  # told already
                continue
            try:
                if value is not None:
                    check(value)
            except Problem as problem:
                yield problem


def _wrong_values_of_jobs(jobs: Raw) -> Iterator[Problem]:
    for number, job in enumerate(_ARRAY.decode(jobs)[:MAX_BATCH] if _opening(jobs) == b"[" else ()):
        if _opening(job) == b"{":
            for problem in _wrong_values(_OBJECT.decode(job), JobRequest):
                yield problem.in_job(number)


def _opening(raw: Raw) -> bytes:
    return bytes(memoryview(raw)[:1])


def _read_shape(given: Mapping[str, Raw], kind: type[S], at: str = "") -> S:
    """`at` is the way to this object from the top of the body, as in `jobs[3].`.

    Messages name a field as it was written. A problem's `field` has no alias in it, and is relative
    to this object.
    """
    if kind is ScheduleRequest:
        given = without_schedule_type(given, at)
    known = fields_of(kind)
    spelt: dict[str, str] = {}
    values = {}
    found = Mistakes()
    for name, raw in given.items():
        if (canonical := found.of(canonical_name, name, known, at)) is None:
            continue
        field = known[canonical]
        try:
            if (other := spelt.setdefault(canonical, name)) != name:
                raise Invalid(
                    f"`{at}{other}` and `{at}{name}` are two names for one field: keep one"
                )
            values[field.attribute] = read_value(raw, field.shape, at + name)
        except Invalid as problem:
            found.add(problem.within(canonical))
    for name, field in known.items():
        if field.required and name not in spelt:
            detail = f"`{at}{name}` is missing: give {expectation(field.shape)}"
            found.add(Invalid(detail, field=name))
    found.refuse()
    return kind(**values)


def read_value(raw: Raw, shape: shapes.Type, path: str) -> Any:
    choices = choices_of(shape)
    if isinstance(choices[0], shapes.RawType):
        return raw
    opening = _opening(raw)
    for choice in choices:
        if opening == b"{" and isinstance(choice, shapes.StructType):
            return _read_shape(_OBJECT.decode(raw), choice.cls, f"{path}.")
        if opening == b"{" and isinstance(choice, shapes.DictType):
            return _read_dict(_OBJECT.decode(raw), choice, path)
        if opening == b"[" and isinstance(choice, shapes.ListType):
            return _read_list(_ARRAY.decode(raw), choice, path)
        if opening == b'"' and isinstance(choice, shapes.ListType) and not _of_objects(choice):
            return _read_list([raw], choice, path)
    if opening in b"{[":
        shown = "an object" if opening == b"{" else "a list"
    else:
        # A number too large for a float is a ValidationError, and fits no field.
        with suppress(msgspec.ValidationError):
            value = msgspec.json.decode(raw)
            for choice in choices:
                with suppress(ValueError):
                    return _scalar(value, choice)
        shown = quoted(bytes(raw).decode())
    advice = ": JSON goes into `payload`" if path.rpartition(".")[2] == "body" else ""
    raise Invalid(f"`{path}` must be {expectation(shape)}, not {shown}{advice}")


def expectation(shape: shapes.Type) -> str:
    """What a field takes, in words."""
    choices = [c for c in choices_of(shape) if not isinstance(c, shapes.NoneType)]
    if any(isinstance(choice, shapes.FloatType) for choice in choices):
        choices = [c for c in choices if not isinstance(c, shapes.IntType)]
    return " or ".join(map(_in_words, choices))


def _in_words(shape: shapes.Type) -> str:
    match shape:
        case shapes.LiteralType(values=values):
            return "one of " + ", ".join(f"`{value!s}`" for value in values)
        case shapes.IntType() | shapes.FloatType():
            number = "a whole number" if isinstance(shape, shapes.IntType) else "a number"
            if shape.ge is None or shape.le is None:
                return number
            return f"{number} from {shape.ge:,.10g} to {shape.le:,.10g}"
        case shapes.BoolType():
            return "true or false"
        case shapes.ListType():
            return "a list"
        case shapes.DictType():
            return 'an object of strings, as in `{"key": "value"}`'
        case shapes.StructType(fields=fields):
            return "an object with some of " + ", ".join(f"`{f.encode_name}`" for f in fields)
    return "a string"


def _of_objects(shape: shapes.ListType) -> bool:
    return isinstance(choices_of(shape.item_type)[0], shapes.StructType)


def _read_list(items: list[Raw], shape: shapes.ListType, path: str) -> list[Any]:
    if len(items) > (most := shape.max_length or MAX_BATCH):
        raise Invalid(f"`{path}` has {len(items):,} items: send at most {most:,}")
    if len(items) < (shape.min_length or 0):
        raise Invalid(f"`{path}` has {len(items)} items: send at least {shape.min_length}")
    values, found = [], Mistakes()
    for number, item in enumerate(items):
        try:
            values.append(read_value(item, shape.item_type, f"{path}[{number}]"))
        except Invalid as problem:
            found.add(problem.within(f"[{number}]"))
    found.refuse()
    return values


def _read_dict(items: dict[str, Raw], shape: shapes.DictType, path: str) -> dict[str, Any]:
    values, found = {}, Mistakes()
    of_texts = isinstance(shape.value_type, shapes.StrType)
    for key, item in items.items():
        if of_texts and _opening(item) == b'"':  # a batch may have very many
            values[key] = _TEXT.decode(item)
            continue
        try:
            values[key] = read_value(item, shape.value_type, f"{path}.{as_key(key)}")
        except Invalid as problem:
            found.add(problem.within(as_key(key)))
    found.refuse()
    return values


def _scalar(value: object, shape: shapes.Type) -> object:
    """Raises ValueError if `value` does not have the shape."""
    match shape, value:
        case (shapes.NoneType(), None) | (shapes.BoolType(), bool()) | (shapes.StrType(), str()):
            return value
        case shapes.LiteralType(values=options), str(text):
            for option in options:
                if str(option).lower() == text.strip().lower():
                    return option
        case _, bool():
            pass
        case shapes.IntType() as bounds, int(number) | float(number):
            if number == int(number) and _within(number, bounds):
                return int(number)
        case shapes.FloatType() as bounds, int(number) | float(number):
            if _within(number, bounds):
                return float(number)
    raise ValueError


def _within(number: float, bounds: shapes.IntType | shapes.FloatType) -> bool:
    least = -sys.float_info.max if bounds.ge is None else bounds.ge
    most = sys.float_info.max if bounds.le is None else bounds.le
    return least <= number <= most
