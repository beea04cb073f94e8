"""What a limit is."""

from datetime import timedelta
from typing import Any, NamedTuple

from .models import PerKey
from .problems import Invalid, Mistakes
from .requests import LimitRequest, PerKeyRequest
from .timing.durations import Duration, format_duration, parse_duration


class LimitDefinition(NamedTuple):
    concurrency: int | None
    rate: int | None
    per: timedelta | None
    key_concurrency: int | None = None
    key_rate: int | None = None
    key_per: timedelta | None = None


def define_limit(request: LimitRequest) -> LimitDefinition:
    found, key = Mistakes(), request.per_key
    if key is None and request.concurrency is None and request.rate is None:
        found.add(Invalid("a limit needs a `concurrency`, a `rate` or a `perKey`"))
    own = request.concurrency, request.rate, found.of(_per, request, "")
    each = None if key is None else found.of(check_per_key, key)
    found.refuse()
    return LimitDefinition(*own, *(each or (None, None, None)))


def check_per_key(key: PerKeyRequest) -> tuple[int | None, int | None, timedelta | None]:
    if key.concurrency is None and key.rate is None:
        raise Invalid("`perKey` needs a `concurrency`, a `rate` or both", field="perKey")
    return key.concurrency, key.rate, _per(key, "perKey.")


def check_per(duration: Duration, field: str = "per") -> timedelta:
    if (per := parse_duration(duration, field)) < timedelta(milliseconds=100):
        raise Invalid(f"`{field}` must be at least 100ms", field=field)
    return per


def limit_arguments(limit: LimitDefinition) -> dict[str, Any]:
    """The keyword arguments of `Limit` that come from its definition."""
    key = PerKey(limit.key_concurrency, limit.key_rate, _text(limit.key_per))
    return {
        "concurrency": limit.concurrency,
        "rate": limit.rate,
        "per": _text(limit.per),
        "per_key": key if key.concurrency or key.rate else None,
    }


def _per(caps: LimitRequest | PerKeyRequest, at: str) -> timedelta | None:
    if caps.rate is not None:
        return check_per("1s" if caps.per is None else caps.per, f"{at}per")
    if caps.per is not None:
        raise Invalid(f"`{at}per` needs a `{at}rate`", field=f"{at}per")
    return None


def _text(per: timedelta | None) -> str | None:
    return None if per is None else format_duration(per)
