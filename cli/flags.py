"""The kinds of value and the flags that the daily commands share."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias, TypeVar, get_args

import click

from ..client.blocking_client import Client
from ..client.errors import TickwheelError
from ..domain.jobs.checks import check_name
from ..domain.problems import Invalid, Problem, quoted
from ..domain.timing.durations import parse_duration
from ..domain.timing.times import parse_time
from ..domain.timing.zones import zone
from .connection import Exit, Failure

F = TypeVar("F", bound=Callable[..., Any])
Decorator: TypeAlias = Callable[[F], F]

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def together(*decorators: Decorator[Any]) -> Decorator[Any]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def choice(literal: object) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


@contextmanager
def checking() -> Iterator[None]:
    """What is refused here exits as it would have if the server had refused it."""
    try:
        yield
    except Problem as problem:
        raise Failure("\n".join(error.detail for error in problem.errors), Exit.INVALID) from None


def name_of(field: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def check(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
        with checking():
            return None if text is None else check_name(text, field)

    return check


def moment(text: str, flag: str, timezone: str | None = None) -> datetime:
    """A time, a date, `now`, or a duration that counts back. Without an offset, in `timezone`."""
    text = text.strip()
    with checking():
        if _DATE.match(text):
            return parse_time(whole_time(text), flag, zone(timezone or "UTC"))
        if text.lower() == "now":
            return datetime.now(UTC)
        # A bare number is more likely a year or a slip than so many seconds.
        if not text.isdecimal():
            with suppress(Invalid):
                return datetime.now(UTC) - parse_duration(text.removesuffix("ago"), flag)
        raise Invalid(
            f"`{flag}` takes a time (`2027-03-01 09:00`), a date, `now`, "
            f"or how long ago (`2h`), not {quoted(text)}"
        )


def whole_time(text: str) -> str:
    """A date stands for its first moment."""
    return f"{text.strip()} 00:00" if _DATE.fullmatch(text.strip()) else text


def pairs(_: click.Context, flag: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    """Reads `key:value` or `key=value`. No message shows the text, which may be a secret."""
    found: dict[str, str] = {}
    for text in texts:
        key, *value = (part.strip() for part in re.split("[:=]", text, maxsplit=1))
        if not key or not value:
            raise click.BadParameter("write it as `key:value`", param=flag)
        if found.setdefault(key, value[0]) != value[0]:
            raise click.BadParameter(f"{quoted(key)} is given twice", param=flag)
    return found


def label_option(meaning: str) -> Decorator[Any]:
    return click.option(
        "--label", "labels", multiple=True, metavar="KEY:VALUE", callback=pairs, help=meaning
    )


def by_label(refs: Sequence[str], labels: dict[str, str]) -> bool:
    if bool(refs) == bool(labels):
        raise click.UsageError("give either jobs or --label")
    return bool(labels)


def job_names(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    """For shell completion, which must be quick and silent."""
    with suppress(TickwheelError), Client(timeout=2, retries=0) as client:
        if start:
            return sorted(
                {job.name for job in client.jobs(name_prefix=start, limit=200) if job.name}
            )
        return sorted({job.name for job in client.jobs(limit=200) if job.name})
    return []


def _bound(_: click.Context, flag: click.Parameter, text: str | None) -> datetime | None:
    return None if text is None else moment(text, flag.opts[0])


def _time(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return text and whole_time(text)


def time_options(what: str) -> Decorator[Any]:
    since = f"{what} at or after this time (UTC), date, or this long ago: `2h`."
    return together(
        click.option("--since", "start_time", metavar="TIME", callback=_bound, help=since),
        click.option("--until", "end_time", metavar="TIME", callback=_bound, help="And before."),
    )


job_argument = click.argument("job", shell_complete=job_names)
optional_job_argument = click.argument("job", required=False, shell_complete=job_names)
error_code_option = click.option("--error-code", metavar="CODE", help="Only with this error code.")
key_option = click.option(
    "--idempotency-key", metavar="KEY", help="With the same key, a repeat within 24 h does nothing."
)
filter_options = together(
    click.option("--type", "--task", "type", metavar="TASK", help="Only this task, or `webhook`."),
    label_option("Only jobs with this label. May be repeated."),
)
page_options = together(
    click.option("--limit", "-n", type=click.IntRange(min=1), help="How many.  [default: 50]"),
    click.option("--all", "everything", is_flag=True, help="List them all."),
)
schedule_options = together(
    click.option("--run-at", metavar="TIME", callback=_time, help="Once, at this time."),
    click.option("--delay", metavar="DURATION", help="Once, this long from now: `15m`."),
    click.option("--cron", metavar="EXPRESSION", help="By cron: '0 8 * * 1-5'."),
    click.option("--every", metavar="DURATION", help="At an interval: `90m`, `1d`, `1mo`."),
    click.option("--timezone", metavar="ZONE", help="Such as Europe/Berlin.  [default: UTC]"),
    click.option("--start-at", metavar="TIME", callback=_time, help="No occurrence before this."),
    click.option("--end-at", metavar="TIME", callback=_time, help="No occurrence after this."),
    click.option("--count", type=int, help="End after this many occurrences."),
    click.option("--jitter", metavar="DURATION", help="A fixed delay per job, up to this long."),
)
