"""`tickwheel next`: a schedule in words, with its coming times."""

from datetime import UTC, datetime
from typing import Any

import click

from ...domain.schedule import Schedule, in_own_notation, normalise
from ...domain.text.phrases import clock, relative
from ...domain.text.schedule_warnings import schedule_warnings
from ...domain.text.schedule_words import in_words
from ...domain.timing.calendars import preview
from .. import flags
from ..output import json_option, note, say, show_json, show_table


@click.command()
@click.argument("expression", nargs=-1, metavar="[CRON]")
@flags.schedule_options
@click.option("--after", metavar="TIME", help="Count from this time.  [default: now]")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many."
)
@json_option
def next(  # noqa: A001  # `main` finds a command by its name
    expression: tuple[str, ...], after: str | None, limit: int, as_json: bool, **parts: Any
) -> None:
    """Say a schedule in words and list its coming times. Needs no server.

    \b
    tickwheel next '0 8 * * 1-5' --timezone Europe/Berlin
    tickwheel next --every 1mo --start-at '2027-01-31 09:00Z'
    """
    if len(expression) > 1:
        raise click.UsageError("put the expression in quotes, or the shell expands each `*`")
    if expression and parts["cron"] is not None:
        raise click.UsageError("give the expression once")
    if expression:
        parts["cron"] = expression[0]
    if all(parts[kind] is None for kind in ("cron", "every", "run_at", "delay")):
        raise click.UsageError("give a cron expression, --every, --run-at or --delay")

    now, written = datetime.now(UTC), Schedule(**parts)
    with flags.checking():
        schedule = normalise(written)
    timezone, warnings = in_own_notation(written).timezone, schedule_warnings(written)
    start = now if after is None else flags.moment(after, "--after", timezone)
    times = preview(schedule, start, limit)
    if as_json:
        words = in_words(schedule)
        show_json({"words": words, "schedule": schedule, "next": times, "warnings": warnings})
        return
    for warning in warnings:
        note(f"Warning: {warning}")
    say(in_words(schedule))
    click.echo()
    if times:
        rows = [(clock(time, timezone), time, relative(time, now)) for time in times]
        show_table(("Local time", "UTC", "When"), rows)
    else:
        say("It has no more occurrences.")
