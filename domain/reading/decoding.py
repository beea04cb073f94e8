"""Reads JSON bodies and query strings into requests.

Most bodies take one pass of msgspec. One with an alias or a mistake is read again field by field,
which either accepts it or finds the words for what is wrong.
"""

import re
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw, Struct
from msgspec import inspect as shapes

from ..problems import Invalid, Mistakes, Problem, Unreadable, quoted
from ..requests import DiscardQuery
from .aliases import canonical_name
from .crowding import check_crowding
from .encoding import as_text
from .fields import TOO_DEEP, choices_of, expectation, fields_of, read_struct

S = TypeVar("S", bound=Struct)

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")


def decode(body: bytes, kind: type[S]) -> S:
    """Raises Unreadable for what is not JSON, and Invalid for JSON that is not a `kind`."""
    text = _checked(body)
    try:
        request: S = _decoder(kind).decode(text)
    except (msgspec.DecodeError, RecursionError):
        return read_struct(_fields(text), kind)
    return request


def decode_fields(body: bytes) -> dict[str, Raw]:
    """The fields of a JSON object, for `read_struct` to read once some have been taken out."""
    return _fields(_checked(body))


def decode_query(query: bytes, kind: type[S]) -> S:
    """A parameter with no value counts as not given, which is how forms send an empty box.

    A discard refuses one: it would take more than was meant, for good.
    """
    if not query:
        return decode(b"{}", kind) if kind.__struct_fields__ else kind()
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise Unreadable("the query is not UTF-8: percent-encode its values as UTF-8") from None
    given: dict[str, list[str]] = {}
    for name, text in pairs:
        given.setdefault(name, []).append(text.strip())

    known = fields_of(kind)
    values = {}
    found = Mistakes()
    for name, texts in given.items():
        if canonical := found.of(canonical_name, name, known, "", "parameter"):
            try:
                if kind is DiscardQuery and not all(texts):
                    raise Invalid(f"`{name}` is empty: give it a value, or leave it out")
                if (value := _query_value(name, texts, known[canonical].shape)) is not None:
                    values[name] = Raw(msgspec.json.encode(value))
            except Invalid as problem:
                found.add(problem.within(canonical))
    query_read = found.of(read_struct, values, kind)
    found.refuse()
    return cast(S, query_read)


def _query_value(name: str, texts: list[str], shape: shapes.Type) -> object:
    choice = choices_of(shape)[0]
    if isinstance(choice, shapes.ListType):
        return texts if any(texts) else None
    if len(set(texts)) > 1:
        raise Invalid(f"`{name}` is given {len(texts)} times: it takes one value")
    text = texts[0]
    if isinstance(choice, shapes.BoolType):
        # A bare `?abort` reads as a wish to abort, so it must not pass for "not given".
        if text.lower() not in _TRUTH:
            raise Invalid(f"`{name}` must be {expectation(shape)}, not {quoted(text)}")
        return _TRUTH[text.lower()]
    if isinstance(choice, shapes.IntType) and _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return text or None


@cache
def _decoder(kind: type[Struct]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _checked(body: bytes) -> bytes:
    text = _utf8(body)
    try:
        check_crowding(text)
    except RecursionError:
        raise Invalid(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise not_json(text, str(error)) from None
    return text


def _utf8(body: bytes) -> bytes:
    """Checks the whole body, because msgspec does not look inside a payload's strings."""
    try:
        return as_text(body).encode() or b"{}"
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"the body is not UTF-8 (see byte {error.start:,}): send it as UTF-8, uncompressed"
        ) from None


def _fields(text: bytes) -> dict[str, Raw]:
    try:
        whole = msgspec.json.decode(text if text.strip() else b"{}", type=Raw)
        if bytes(memoryview(whole)[:1]) != b"{":
            raise Invalid('the body must be a JSON object, `{...}`; a batch is `{"jobs": [...]}`')
        return msgspec.json.decode(whole, type=dict[str, Raw])
    except RecursionError:
        raise Invalid(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise not_json(text, str(error)) from None


def not_json(text: bytes, complaint: str, what: str = "the body") -> Problem:
    """Puts msgspec's complaint about `text` in lines and characters."""
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", complaint)
    if not found:
        return Unreadable(
            "the JSON ends too soon: look for a missing quote or bracket,"
            f" or for half of a `\\u` surrogate pair, before {_place(text.rstrip())}"
        )
    before, after = text[: int(found[2])], text[int(found[2]) :]
    # The text itself is not shown: it may be a secret header.
    advice = ": JSON has no comments" if after[:1] in (b"/", b"#") else ""
    if after.startswith((b"'", "“".encode())):
        advice = ': JSON needs straight double quotes, `"`'
    return Unreadable(f"{what} is not valid JSON at {_place(before)} ({found[1]}){advice}")


def _place(before: bytes) -> str:
    line = before.count(b"\n") + 1
    column = len(before.rpartition(b"\n")[2].decode(errors="replace")) + 1
    return f"line {line}, column {column}"
