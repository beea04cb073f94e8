"""Settings: flags beat `TICKWHEEL_*` variables, which beat the TOML file."""

import difflib
import ipaddress
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..domain.problems import Invalid, quoted
from ..domain.reading.encoding import as_text
from ..domain.timing.durations import parse_duration

ROLES = ("gateway", "scheduler", "webhooks")

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _text(value: object) -> str:
    if not isinstance(value, str | Path):
        raise ValueError("expected text")
    return str(value).strip()


def _items(value: object) -> list[str]:
    parts = value if isinstance(value, list | tuple) else [value]
    return [item for part in parts for item in _text(part).replace(",", " ").split()]


def _whole(least: int, most: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        digits = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,12}", digits) or not least <= int(digits) <= most:
            raise ValueError(f"expected a whole number from {least} to {most}")
        return int(digits)

    return read


def _port(value: object) -> int:
    if str(value).startswith("tcp://"):
        raise ValueError(
            "Kubernetes sets this for a Service named `tickwheel`: set it yourself, pass --port,"
            " or give the pod `enableServiceLinks: false`"
        )
    return _whole(0, 65535)(value)


def _duration(least: str) -> Callable[[object], timedelta]:
    def read(value: object) -> timedelta:
        span = value if isinstance(value, timedelta) else parse_duration(str(value), "the value")
        if span < parse_duration(least, "least"):
            raise ValueError(f"expected at least {least}")
        return span

    return read


def _grace(value: object) -> timedelta | None:
    if str(value).strip().lower() in ("off", "false", "never"):
        return None
    return _duration("1s")(value)


def _choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (choice := _text(value).lower()) not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, not {quoted(value)}")
        return choice

    return read


def _switch(value: object) -> bool:
    on = ("true", "yes", "on", "1")
    return _choice(*on, "false", "no", "off", "0")(str(value)) in on


def _namespace(value: object) -> str:
    name = _text(value).lower()
    if name.startswith("pg_"):
        raise ValueError("Postgres reserves the names that start with pg_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("expected a letter, then up to 39 letters, digits or underscores")
    return name


def _roles(value: object) -> frozenset[str]:
    if not (roles := frozenset(map(_choice(*ROLES), _items(value)))):
        raise ValueError(f"expected some of {', '.join(ROLES)}")
    return roles


def _networks(value: object) -> tuple[Network, ...]:
    return tuple(ipaddress.ip_network(item, strict=False) for item in _items(value))


def _file(value: object) -> Path:
    if not (path := Path(_text(value)).expanduser()).is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _trace_url(value: object) -> str:
    url = _text(value)
    if not re.match(r"https?://\S+\Z", url, re.IGNORECASE) or "{trace_id}" not in url:
        raise ValueError("expected an http or https URL with `{trace_id}` where the id goes")
    return url


def _setting(default: Any, read: Callable[[object], Any], *, secret: bool = False) -> Any:
    return field(default=default, metadata={"read": read}, repr=not secret)


@dataclass(frozen=True, kw_only=True)
class Settings:
    namespace: str = _setting("tickwheel", _namespace)
    database_url: str | None = _setting(None, _text, secret=True)
    database_connections: int = _setting(12, _whole(4, 1000))
    nats_url: str | None = _setting(None, _text, secret=True)
    nats_credentials: Path | None = _setting(None, _file)
    nats_tls_ca: Path | None = _setting(None, _file)
    nats_tls_cert: Path | None = _setting(None, _file)
    nats_tls_key: Path | None = _setting(None, _file)
    nats_inbox: str | None = _setting(None, _text)
    nats_replicas: int | None = _setting(None, _whole(1, 5))

    host: str = _setting("127.0.0.1", _text)
    port: int = _setting(8080, _port)
    processes: int = _setting(1, _whole(1, 64))
    roles: frozenset[str] = _setting(frozenset(ROLES), _roles)
    allow_targets: tuple[Network, ...] = _setting((), _networks)
    webhook_concurrency: int = _setting(1000, _whole(1, 100_000))
    pack_fires: bool = _setting(True, _switch)
    worker_lease: timedelta = _setting(timedelta(seconds=15), _duration("2s"))
    drain_timeout: timedelta = _setting(timedelta(seconds=25), _duration("0s"))
    stuck_grace: timedelta | None = _setting(timedelta(seconds=10), _grace)

    history_retention: timedelta = _setting(timedelta(days=14), _duration("1d"))
    dead_letter_retention: timedelta = _setting(timedelta(days=30), _duration("1d"))
    archive_url: str | None = _setting(None, _text, secret=True)

    trace_url: str | None = _setting(None, _trace_url)
    log_level: str = _setting("info", _choice("debug", "info", "warning", "error"))
    log_format: str = _setting("text", _choice("text", "json"))


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """Reads every source. `config`, or else `TICKWHEEL_CONFIG`, names the file."""
    readers = {setting.name: setting.metadata["read"] for setting in fields(Settings)}
    given: dict[str, tuple[str, object]] = {}
    if path := config or os.environ.get("TICKWHEEL_CONFIG"):
        for key, value in _read_file(Path(path)).items():
            name = key.lower().replace("-", "_")
            if isinstance(value, dict):
                raise Invalid(f"{path}: the file has no sections, so remove {quoted(f'[{key}]')}")
            if name in given:
                raise Invalid(f"{path}: `{name}` is set twice")
            if name not in readers:
                near = difflib.get_close_matches(name, readers, n=1)
                advice = f": did you mean `{near[0]}`?" if near else ""
                raise Invalid(f"{path}: unknown setting {quoted(key)}{advice}")
            given[name] = (f"{path}: {key}", value)
    for name in readers:
        variable = f"TICKWHEEL_{name.upper()}"
        if os.environ.get(variable, "").strip():
            given[name] = (variable, os.environ[variable])
    for name, value in flags.items():
        if value is not None:
            given[name] = (name.replace("_", "-"), value)

    values = {}
    for name, (source, value) in given.items():
        try:
            values[name] = readers[name](value)
        except (ValueError, Invalid) as error:
            raise Invalid(f"{source}: {error}", field=name) from None
    return Settings(**values)


def read_setting(name: str, value: object) -> object:
    """Raises `ValueError` or `Invalid` for a value that the setting does not take."""
    return next(each for each in fields(Settings) if each.name == name).metadata["read"](value)


def _read_file(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(as_text(path.read_bytes()))
    except OSError as error:
        raise Invalid(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path} is in an unknown encoding: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"{path} is not valid TOML: {error}") from None
