"""Reading and writing instants. Every instant in Tickwheel is an aware datetime in UTC."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec

from ..problems import Invalid, quoted
from .zones import to_instant

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
# Far enough from year 9999 that adding any duration cannot overflow.
LATEST = datetime(9000, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC)

# A space before an unsigned offset is a `+` that went through a query string.
_TIME = re.compile(
    r"(?P<wall>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?)"
    r"(?P<offset> ?Z|(?: ?[+-]| )\d\d(?::?[0-5]\d)?)?",
    re.ASCII,
)
# What programs mostly send: UTC, well within the range of years.
_PLAIN_TIME = re.compile(r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|\+00:00)", re.ASCII)

_encode = msgspec.json.Encoder().encode


def parse_time(text: str, field: str, tz: ZoneInfo | None = None) -> datetime:
    """An RFC 3339 time, loosely spelt. One without an offset is wall time in `tz`."""
    if isinstance(text, str) and _PLAIN_TIME.fullmatch(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass  # it is put into words below
    typed = parse_as_typed(text, field)
    if typed.tzinfo is not None:
        instant = typed.astimezone(UTC)
    elif tz is not None:
        instant = to_instant(typed, tz)
    else:
        raise Invalid(
            f"`{field}` has no UTC offset in {quoted(text)}: "
            "end it with `Z` or an offset such as `+02:00`",
            field=field,
        )
    if not EARLIEST <= instant <= LATEST:
        raise _out_of_range(text, field)
    return instant


def parse_as_typed(text: str, field: str) -> datetime:
    """The time with the offset it was given, and so naive if it has none."""
    match = _TIME.fullmatch(" ".join(text.split()).upper()) if isinstance(text, str) else None
    if match is None:
        raise Invalid(
            f"`{field}` must be a date and time such as `2027-03-01T09:00:00Z`, not {quoted(text)}",
            field=field,
        )
    offset = (match["offset"] or "").lstrip()
    sign = "+" if offset[:1].isdigit() else ""
    try:
        typed = datetime.fromisoformat(match["wall"] + sign + offset)
    except ValueError:
        raise Invalid(
            f"`{field}` names a date, time or offset that does not exist: check {quoted(text)}",
            field=field,
        ) from None
    if not EARLIEST.year - 1 <= typed.year <= LATEST.year + 1:
        raise _out_of_range(text, field)
    return typed


def format_time(instant: datetime) -> str:
    """RFC 3339 in UTC, with no fraction, milliseconds or microseconds, as the instant needs."""
    text = _encode(instant.astimezone(UTC))[1:-1].decode()  # four times as quick as `isoformat`
    return text.replace("000Z", "Z")


def ceil_to_millisecond(time: datetime) -> datetime:
    missing = -time.microsecond % 1000
    return time + timedelta(microseconds=missing) if missing else time


def _out_of_range(text: str, field: str) -> Invalid:
    return Invalid(
        f"`{field}` must lie in the years {EARLIEST.year} to {LATEST.year}, not at {quoted(text)}",
        field=field,
    )
