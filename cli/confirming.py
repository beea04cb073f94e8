"""Asks before what cannot be undone."""

import click

from ..domain.text.printable import printable
from . import flags
from .connection import Failure

options = flags.together(
    click.option("--dry-run", is_flag=True, help="Only count them."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask first."),
)


def confirm(question: str) -> None:
    """Ends the command unless the answer is yes. A script that gives none has not agreed."""
    try:
        agreed = click.confirm(f"{printable(question)} This cannot be undone.", err=True)
    except click.Abort:
        agreed = False
        click.echo(err=True)
    if not agreed:
        raise Failure("nothing was changed: answer `y`, or give --yes")
