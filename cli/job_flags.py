"""The flags of `jobs create` and `jobs edit`, and the job that they describe."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import msgspec

from ..client.answers import Job
from ..domain.jobs.options import OPTIONS, Option
from ..domain.models import When
from ..domain.problems import quoted
from ..domain.reading.encoding import as_text
from ..domain.schedule import Schedule
from ..domain.timing.dialects import split_zone
from . import flags

_KINDS = ("run_at", "delay", "cron", "every")
_BACKOFF = ("initial", "factor", "max")
CLEARABLE = (
    *("name", "payload", "labels", "headers", "method", "timezone", "start-at", "end-at", "count"),
    *("jitter", "backoff", "body", "signing-secret", *(option.flag for option in OPTIONS)),
)


def _text(flag: click.Parameter, given: str, decode: Callable[[bytes], str]) -> str:
    """What was given, or what is in the `@FILE` or `@-` that it names."""
    try:
        if not given.startswith("@"):
            return given.encode().decode()
        return decode(sys.stdin.buffer.read() if given == "@-" else Path(given[1:]).read_bytes())
    except OSError as error:
        problem = f"cannot read {quoted(error.filename)}: {error.strerror}"
    except UnicodeError:
        problem = "it is not UTF-8"
    raise click.BadParameter(problem, param=flag)


def _payload(_: click.Context, flag: click.Parameter, given: str | None) -> msgspec.Raw | None:
    if given is None:
        return None
    try:
        return msgspec.json.decode(_text(flag, given, as_text).encode(), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"""{error}. Give JSON, such as '{{"id": 7}}' or '"text"', or @FILE"""
        raise click.BadParameter(problem, param=flag) from None


def _body(_: click.Context, flag: click.Parameter, given: str | None) -> str | None:
    """A file is sent byte for byte, with its line ends and any byte order mark."""
    return given and _text(flag, given, bytes.decode)


def _secret(_: click.Context, flag: click.Parameter, given: str | None) -> str | None:
    return given and _text(flag, given, as_text)


def _plain_flag(option: Option) -> flags.Decorator[Any]:
    kind = option.type if option.type in (int, float, bool) else str
    default = f"  [default: {option.default_words}]" if option.default_words else ""
    return click.option(
        f"--{option.flag}",
        type=flags.choice(option.kind.takes) if option.choices else kind,
        metavar=option.kind.metavar,
        help=f"{option.about}.{default}",
    )


job_options = flags.together(
    click.option("--name", help="Your own name for it, usable in place of its id."),
    click.option("--type", "--task", "type", metavar="TASK", help="The task to run."),
    click.option("--target", metavar="URL", help="The URL that a webhook calls."),
    click.option("--method", help="The webhook's method.  [default: POST]"),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="NAME:VALUE",
        callback=flags.pairs,
        help="A header for the webhook. May be repeated.",
    ),
    click.option(
        "--payload", metavar="JSON", callback=_payload, help="JSON, @FILE, or @- (stdin)."
    ),
    click.option(
        "--body",
        metavar="TEXT",
        callback=_body,
        help="Text that the webhook sends in place of a payload, @FILE, or @- (stdin).",
    ),
    click.option(
        "--signing-secret",
        metavar="SECRET",
        callback=_secret,
        help="A whsec_... that signs it in place of the tenant's, @FILE, or @- (stdin).",
    ),
    flags.schedule_options,
    flags.label_option("A label to filter by. May be repeated."),
    click.option("--backoff-initial", metavar="DURATION", help="The first wait.  [default: 5s]"),
    click.option("--backoff-factor", type=float, help="How waits grow.  [default: 3]"),
    click.option("--backoff-max", metavar="DURATION", help="The longest wait.  [default: 1h]"),
    *map(_plain_flag, OPTIONS),
)


after_options = flags.together(
    click.option(
        "--after",
        multiple=True,
        metavar="JOB",
        shell_complete=flags.job_names,
        help="Wait until this one-off has finished. May be repeated.",
    ),
    click.option(
        "--when",
        type=flags.choice(When),
        help="Run if all of them succeeded, if one failed, or once they have finished."
        "  [default: succeeded]",
    ),
)


def job_fields(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as arguments for the client."""
    fields = {name: value for name, value in options.items() if value not in (None, {}, ())}
    if when := fields.pop("when", None):
        if "after" not in fields:
            raise click.UsageError("--when needs --after: name the jobs that this one follows")
        fields["after"] = {"jobs": fields["after"], "when": when}
    backoff = {p: fields.pop(f"backoff_{p}") for p in _BACKOFF if f"backoff_{p}" in fields}
    return fields | {"backoff": backoff} if backoff else fields


def edited_fields(job: Job, given: dict[str, Any], clear: Iterable[str]) -> dict[str, Any]:
    """The API replaces a field whole, so the parts that no flag names are carried over."""
    cleared = {name.replace("-", "_"): None for name in clear}
    fields = cleared | given
    for name in {"labels", "headers"} & given.keys() - cleared.keys():
        fold = str.lower if name == "headers" else str
        replaced = set(map(fold, given[name]))
        kept = {k: v for k, v in getattr(job, name).items() if fold(k) not in replaced}
        fields[name] = kept | given[name]
    if "backoff" in given and "backoff" not in cleared:
        fields["backoff"] = msgspec.structs.asdict(job.backoff) | given["backoff"]
    parts = {name: fields.pop(name) for name in Schedule.__struct_fields__ if name in fields}
    if parts and (schedule := _edited_schedule(job.schedule, parts)):
        fields["schedule"] = schedule
    return fields


def _edited_schedule(old: Schedule, parts: dict[str, Any]) -> Schedule | None:
    """None if there is nothing to send: sending a `delay` again would restart it."""
    if "run_at" in parts or "delay" in parts:
        kept = Schedule(timezone=old.timezone if "run_at" in parts else None)
        return msgspec.structs.replace(kept, **parts)
    if "cron" in parts or "every" in parts:
        if split_zone(parts.get("cron") or "")[0]:
            old = msgspec.structs.replace(old, timezone=None)
        return msgspec.structs.replace(old, **dict.fromkeys(_KINDS) | parts)
    if old.run_at and parts.get("timezone"):
        raise click.UsageError("a one-off job has a fixed instant: give --run-at with --timezone")
    new = msgspec.structs.replace(old, **parts)
    return None if new == old else new
