"""The `TICKWHEEL` dict of Django's settings."""

from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from ..config.settings import read_setting
from ..domain.jobs.checks import check_name
from ..domain.problems import Invalid, quoted
from ..worker.worker import MAX_CONCURRENCY

# Each is a field of `Settings`, and so has a `TICKWHEEL_*` variable to fall back on.
WORKER_SETTINGS = (
    "NAMESPACE",
    "NATS_URL",
    "NATS_CREDENTIALS",
    "NATS_TLS_CA",
    "NATS_TLS_CERT",
    "NATS_TLS_KEY",
    "NATS_INBOX",
    "WORKER_LEASE",
    "DRAIN_TIMEOUT",
    "STUCK_GRACE",
    "LOG_LEVEL",
    "LOG_FORMAT",
)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text")
    return value


def _switch(value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError("expected True or False")


def _concurrency(value: object) -> None:
    if type(value) is not int or not 1 <= value <= MAX_CONCURRENCY:
        raise ValueError(f"expected a whole number from 1 to {MAX_CONCURRENCY}")


def _names(value: object) -> Collection[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(name, str) for name in value):
        raise ValueError("expected a list of names")
    return value


def _aliases(value: object) -> None:
    for alias in _names(value):
        if alias not in settings.DATABASES:
            raise ValueError(f"DATABASES has no {quoted(alias)}")


_OWN: dict[str, Callable[[object], object]] = {
    "URL": _text,
    "API_KEY": _text,
    "NAME": lambda value: check_name(_text(value), "NAME"),
    "CONCURRENCY": _concurrency,
    "KEEP_LOG": _switch,
    "IMPORTS": _names,
    "OUTBOX": _aliases,
    "SERVER_IN_TESTS": _switch,
}


def configured() -> dict[str, Any]:
    """The keys that are set. Web servers run no system checks, so a mistake raises here too."""
    if mistakes := list(_mistakes(_OWN)):
        raise ImproperlyConfigured("\n".join(mistakes))
    return _given()


def check_settings(**_: object) -> list[checks.CheckMessage]:
    mistakes = _mistakes([*_OWN, *WORKER_SETTINGS])
    return [checks.Error(mistake, id="tickwheel.E001") for mistake in mistakes]


def unknown_key(key: object, known: Collection[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    near = get_close_matches(str(key).lower().removeprefix("tickwheel_"), by_lower_case, n=1)
    advice = f"did you mean `{by_lower_case[near[0]]}`?" if near else f"use {', '.join(known)}"
    return f"has the unknown key {quoted(key)}: {advice}"


def _given() -> dict[str, Any]:
    """None and "" are what `os.environ.get` gives for a variable that is not set."""
    given = getattr(settings, "TICKWHEEL", {})
    return {key: value for key, value in given.items() if value not in (None, "")}


def _mistakes(wanted: Collection[str]) -> Iterator[str]:
    """Checks all keys, and the values of those `wanted`: a web server may lack a worker's files."""
    given = getattr(settings, "TICKWHEEL", {})
    if not isinstance(given, Mapping):
        yield f"TICKWHEEL must be a dict, not {type(given).__name__}"
        return
    known = [*_OWN, *WORKER_SETTINGS]
    yield from (f"TICKWHEEL {unknown_key(key, known)}" for key in given if key not in known)
    for key, value in _given().items():
        try:
            if key in _OWN:
                _OWN[key](value)
            elif key in wanted:
                read_setting(key.lower(), value)
        except (ValueError, Invalid) as error:
            yield f'TICKWHEEL["{key}"]: {error}'
