"""`tickwheel jobs erase`: removes jobs with all that is held of them."""

import click

from ...client.answers import Job
from ...client.blocking_client import Client
from ...domain.text.phrases import counted
from .. import confirming, flags
from ..connection import connect
from ..output import json_option, say, show_json
from ..progress import progress


@click.command()
@click.argument("refs", nargs=-1, metavar="[JOB]...", shell_complete=flags.job_names)
@flags.label_option("Erase every job with this label, in place of JOB. May be repeated.")
@confirming.options
@json_option
def erase(
    refs: tuple[str, ...], labels: dict[str, str], dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Stop jobs, and remove them with their payloads, runs, events and dead letters.

    Finished jobs are erased too, and a name stands for every job that has had it.
    """
    if bool(refs) == bool(labels):
        raise click.UsageError("give either jobs or --label")
    client, ask = connect(), not (yes or dry_run)
    if labels:
        _erase_labelled(client, labels, dry_run, ask, as_json)
        return
    refs = tuple(dict.fromkeys(refs))
    if ask:
        effects = "; ".join(_effect(client.erase(ref, dry_run=True)) for ref in refs)
        confirming.confirm(f"This {effects}. Go on?")
    for ref in refs:
        with progress("Erasing", None):
            job = client.erase(ref, dry_run=dry_run)
        if as_json:
            show_json(job)
        else:
            say(f"{_effect(job)[:1].upper()}{_effect(job)[1:]}.")


def _erase_labelled(
    client: Client, labels: dict[str, str], dry_run: bool, ask: bool, as_json: bool
) -> None:
    with progress("Counting" if ask or dry_run else "Erasing", None):
        done = client.erase_many(labels, dry_run=ask or dry_run)
    if ask and done.count:
        confirming.confirm(f"Erase {counted(done.count, 'job')}?")
        with progress("Erasing", None):
            done = client.erase_many(labels)
    if as_json:
        show_json(done)
    else:
        say(f"{'Would erase' if dry_run else 'Erased'} {counted(done.count, 'job')}.")


def _effect(job: Job) -> str:
    return "; ".join(job.warnings)
