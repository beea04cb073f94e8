"""Reads `database_url` as libpq would, and tells a mistake in it from an outage.

asyncpg knows only some of libpq's parameters, and sends the others to the server as settings.
"""

import configparser
import logging
import os
import re
import ssl
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

import asyncpg

from ..domain.problems import Invalid, Unavailable, quoted

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 3.0

# What asyncpg cannot do, each with the values that ask for nothing but what it does anyway.
_UNSUPPORTED: dict[str, tuple[str, ...]] = {
    "channel_binding": ("disable", "prefer"),
    "client_encoding": ("utf8", "utf-8", "auto"),
    "gssdelegation": ("0",),
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "keepalives": ("0",),
    "keepalives_count": (),
    "keepalives_idle": (),
    "keepalives_interval": (),
    "load_balance_hosts": ("disable",),
    "max_protocol_version": ("3.0", "3.2", "latest"),
    "min_protocol_version": ("3.0",),
    "oauth_client_id": (),
    "oauth_client_secret": (),
    "oauth_issuer": (),
    "oauth_scope": (),
    "replication": ("0", "false", "off", "no"),
    "require_auth": (),
    "requirepeer": (),
    "scram_client_key": (),
    "scram_server_key": (),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslcrldir": (),
    "sslkeylogfile": (),
    "sslsni": ("1",),
    "tcp_user_timeout": (),
}

# The variables that guard a connection. Some asyncpg reads itself, and some it would overlook.
_TLS_VARIABLES = {
    "sslcert": "PGSSLCERT",
    "sslcrl": "PGSSLCRL",
    "sslkey": "PGSSLKEY",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
    "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION",
}
_UNSUPPORTED_VARIABLES = {
    "channel_binding": "PGCHANNELBINDING",
    "gssencmode": "PGGSSENCMODE",
    "require_auth": "PGREQUIREAUTH",
    "requirepeer": "PGREQUIREPEER",
    "sslcrldir": "PGSSLCRLDIR",
}
_TLS_ONLY = ("require", "verify-ca", "verify-full")

_NO_HOST = re.compile(r"\w+://([^/@]*@)?(/|$)")
_NO_PORT = re.compile(r"\w+://([^/@]*@)?([^/@:]+|\[[^]]+\])(/|$)")
_EMPTY_PATH = re.compile(r"\w+://[^/]*/")

# SQLSTATE prefixes at login: refused user, missing database, and a refused setting.
_MISTAKES = ("28", "3D000", "22", "42", "55P02")
# PgBouncer has one SQLSTATE for everything, and asyncpg has none for a server without TLS.
_MISTAKE_WORDS = re.compile(
    "unsupported startup parameter|authentication failed|no such (database|user)"
    "|bouncer config error|SSL required|rejected SSL upgrade"
)


class Misconfigured(Unavailable):
    """Waiting will not help. It ends a start; a running node treats it as an outage."""


def connect_options(url: str) -> dict[str, Any]:
    """Arguments for asyncpg's `connect` and `create_pool`."""
    base, _, query = url.partition("?")
    if not base.strip().lower().startswith(("postgresql:", "postgres:")):
        raise _invalid("it is not a Postgres URL, such as postgresql://user:password@host/db")
    # Values stay encoded as they were written, for asyncpg to decode.
    given: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if not equals:
            raise _invalid("a parameter has no `=`; percent-encode any `?` in the password")
        if value:
            given[unquote(name)] = value
    if service := given.pop("service", None):
        given = _from_service(unquote(service)) | given
    given = _from_variables(given) | given
    if "dbname" in given and _EMPTY_PATH.fullmatch(base):  # which asyncpg takes for a name
        base = base.removesuffix("/")

    if fallback := given.pop("fallback_application_name", None):
        given.setdefault("application_name", fallback)
    if "hostaddr" in given and "host" not in given and _NO_HOST.match(base):
        given["host"] = given.pop("hostaddr")
    options: dict[str, Any] = {"timeout": _timeout(given.pop("connect_timeout", None))}
    if given.get("port", "").isdecimal() and _NO_PORT.match(base):  # asyncpg would take 5432
        options["port"] = int(given["port"])
    _insist_on_tls(given)
    for name, harmless in _UNSUPPORTED.items():
        value = given.pop(name, "") or os.getenv(_UNSUPPORTED_VARIABLES.get(name, ""), "")
        if value and value.lower() not in harmless:
            _warn_once(name)
    if given.get("sslrootcert") == "system":
        options["ssl"] = _system_trust(given)
    elif given.get("sslmode") in _TLS_ONLY:
        _check_files(given, "sslrootcert", "sslcrl", "sslcert", "sslkey")
    query = "&".join(f"{quote(name)}={value}" for name, value in given.items())
    return options | {"dsn": f"{base}?{query}" if query else base}


def failure_to_connect(error: Exception) -> Unavailable:
    reason = str(error) or "no answer in time"
    if isinstance(error, ValueError) and not isinstance(
        error, asyncpg.ClientConfigurationError | ssl.SSLError
    ):  # its text can quote a part of the password
        reason = "it is not a Postgres URL; percent-encode any of `/?#@` in the password"
    if (
        isinstance(error, ValueError)  # as is a certificate that fails its check
        or (getattr(error, "sqlstate", None) or "").startswith(_MISTAKES)
        or _MISTAKE_WORDS.search(reason)
    ):
        return Misconfigured(f"cannot connect with TICKWHEEL_DATABASE_URL: {reason}")
    return Unavailable(f"cannot reach Postgres: {reason}")


def _from_service(name: str) -> dict[str, str]:
    """asyncpg passes over a service that is missing, and would connect to the default database."""
    own = os.path.expanduser("~/.pg_service.conf")  # noqa: PTH111 (that raises without a home)
    path = os.getenv("PGSERVICEFILE") or own
    services = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
    try:
        services.read_string(Path(path).read_text())
    except OSError as error:
        raise _invalid(f"`service` needs {path}, which cannot be read: {error.strerror}") from None
    except (configparser.Error, UnicodeError):  # its text can quote a password
        raise _invalid(f"{path} must have only `[service]` and `name=value` lines") from None
    if not services.has_section(name):
        raise _invalid(f"{path} has no service {quoted(name)}")
    return {key: quote(value) for key, value in services[name].items() if value}


def _from_variables(given: dict[str, str]) -> dict[str, str]:
    found = {name: quote(os.environ[key]) for name, key in _TLS_VARIABLES.items() if os.getenv(key)}
    # Set for other databases, it must not shut out one without TLS, such as `tickwheel dev`'s.
    if found.get("sslrootcert") == "system" and (found | given).get("sslmode") not in _TLS_ONLY:
        del found["sslrootcert"]
        if "sslrootcert" not in given:
            _warn_once("PGSSLROOTCERT=system", "needs sslmode=verify-full")
    return found


def _timeout(text: str | None) -> float | None:
    try:
        seconds = CONNECT_TIMEOUT if text is None else int(text)
    except ValueError:
        raise _invalid("`connect_timeout` must be a whole number of seconds") from None
    return seconds if seconds > 0 else None


def _insist_on_tls(given: dict[str, str]) -> None:
    """Whoever asks for a protected channel, in whatever words, never gets plain text."""
    asked = {
        "ssl=true": given.get("ssl") == "true" and given.pop("ssl"),
        "requiressl=1": given.pop("requiressl", None) == "1",
        "channel_binding=require": given.get("channel_binding") == "require",
        "gssencmode=require": given.get("gssencmode") == "require",
    }
    for words in filter(asked.get, asked):
        if given.get("sslmode") == "disable":
            raise _invalid(f"`{words}` needs TLS here, which `sslmode=disable` forbids")
        if given.get("sslmode", "prefer") in ("allow", "prefer"):
            given["sslmode"] = "verify-full" if given.get("sslrootcert") == "system" else "require"


def _system_trust(given: dict[str, str]) -> ssl.SSLContext:
    if given.get("sslmode", "verify-full") != "verify-full":
        raise _invalid("`sslrootcert=system` needs `sslmode=verify-full`")
    _check_files(given, "sslcrl", "sslcert", "sslkey")
    values = {name: unquote_plus(value) for name, value in given.items()}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    try:
        if "sslcrl" in values:
            context.load_verify_locations(values["sslcrl"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
        if "sslcert" in values:
            password = values.get("sslpassword", "")
            context.load_cert_chain(values["sslcert"], values.get("sslkey"), lambda: password)
        if version := values.get("ssl_min_protocol_version"):
            context.minimum_version = ssl.TLSVersion[version.replace(".", "_")]
        if version := values.get("ssl_max_protocol_version"):
            context.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
    except (OSError, KeyError) as error:
        raise _invalid(f"its TLS files or versions cannot be used: {error}") from None
    return context


def _check_files(given: dict[str, str], *names: str) -> None:
    """asyncpg's error for these is that of a socket file whose server is down."""
    for name in filter(given.get, names):
        path = Path(unquote_plus(given[name]))
        if not os.access(path, os.R_OK):
            raise _invalid(f"`{name}` names {path}, which cannot be read")


@cache
def _warn_once(name: str, why: str = "is not supported") -> None:
    advice = ""
    if name in ("channel_binding", "gssencmode", "require_auth"):
        advice = ". To be sure of the server, use sslmode=verify-full with sslrootcert"
    log.warning("the Postgres parameter `%s` %s, and is ignored%s", name, why, advice)


def _invalid(reason: str) -> Invalid:
    return Invalid(f"TICKWHEEL_DATABASE_URL is wrong: {reason}")
