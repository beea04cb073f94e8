"""`tickwheel import-crontab`: prints a crontab as a schedules file."""

import re
import sys
from pathlib import PurePath

import click

from ...domain.jobs.checks import check_name
from ...domain.problems import Invalid
from ..crontab.conversion import Conversion
from ..flags import checking
from ..schedules.source import STDIN, Source


@click.command("import-crontab")
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "--timezone",
    metavar="ZONE",
    required=True,
    help="The time zone of the machine that cron ran on, such as Europe/Berlin.",
)
@click.option(
    "--set",
    "set_name",
    metavar="NAME",
    help="The set, which also starts each job's name.  [default: the file's name]",
)
@click.option(
    "--system/--no-system",
    default=None,
    help="Whether a user's name follows the times, as in /etc/crontab.  [default: detected]",
)
def import_crontab(file: str, timezone: str, set_name: str | None, system: bool | None) -> None:
    """Print a crontab as a schedules file. Give - to read standard input.

    Lines that were left out or will behave differently are named on standard error. The exit
    status is 1 if a line was faulty, or if there is no job.
    """
    with checking():
        set_name = _set_of(file) if set_name is None else check_name(set_name, "--set")
        source = Source.read(file)
        conversion = Conversion(source, set_name, timezone, system)
    for note in conversion.notes:
        click.echo(note, err=True)
    if not conversion.carried:
        raise Invalid(f"{source.name} has no job that can be carried over")
    click.echo(conversion.text().encode(), nl=False)
    total = conversion.carried + conversion.left_out
    click.echo(f"Carried over {conversion.carried:,} of {total:,} jobs.", err=True)
    sys.exit(1 if conversion.faulty else 0)


def _set_of(file: str) -> str:
    stem = "" if file == STDIN else PurePath(file).stem
    try:
        return check_name(re.sub(r"[^A-Za-z0-9_.-]+", "-", stem).strip("-."), "--set")
    except Invalid:
        return "crontab"
