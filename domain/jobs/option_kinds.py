"""The words in which `Definition` declares a plain option."""

from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from ..problems import Invalid
from ..timing.durations import Duration, format_duration, parse_duration
from .checks import check_key, check_name


class Kind(NamedTuple):
    """A kind of value. `Kind(Overlap)` takes one of a Literal's values, and keeps it as it is."""

    takes: Any
    """Its type in a request."""
    check: Callable[[Any, str], Any] | None = None
    """From a request's value and the field's name to the value in a definition."""
    shown: Callable[[Any], Any] | None = None
    """From the value in a definition to that in an answer."""
    metavar: str | None = None


class Plain(NamedTuple):
    """Marks a field of `Definition` as one value, checked by itself and stored in one column."""

    kind: Kind
    label: str
    """Beside its value, in `jobs show` and on the dashboard."""
    about: str
    """For OpenAPI and `--help`, which add the default."""
    webhook_default: object = None
    """If it differs from the field's default."""
    recurring_only: bool = False


def whole_number(least: int, most: int) -> Kind:
    return Kind(Annotated[int, Meta(ge=least, le=most)])


def _positive(duration: Duration, field: str) -> timedelta:
    if not (span := parse_duration(duration, field)):
        raise Invalid(f"`{field}` must be longer than zero, as in `30s`", field=field)
    return span


duration_text = lru_cache(maxsize=1024)(format_duration)

DURATION = Kind(Duration, _positive, duration_text, "DURATION")
NAME = Kind(str, check_name, metavar="NAME")
KEY = Kind(str | int, check_key, metavar="KEY")
