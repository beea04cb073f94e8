"""`tickwheel jobs erase`: removes jobs with all that is held of them."""

import click

from ...client.answers import Job
from ...client.blocking_client import Client
from ...domain.problems import quoted
from ...domain.text.phrases import counted
from .. import confirming, flags
from ..connection import Exit, Failure, connect, unless_absent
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
    client, ask = connect(), not (yes or dry_run)
    if flags.by_label(refs, labels):
        _erase_labelled(client, labels, dry_run, ask, as_json)
        return
    refs = tuple(dict.fromkeys(refs))
    if ask:
        effects = "; ".join(_effect(client.erase(ref, dry_run=True)) for ref in refs)
        confirming.confirm(f"This {effects}. Go on?")
    # One that is gone must not stop the rest, or a command that broke off could not be repeated.
    absent: list[str] = []
    for ref in refs:
        job = None
        with unless_absent(), progress("Erasing", None):
            job = client.erase(ref, dry_run=dry_run)
        if job is None:
            absent.append(ref)
        elif as_json:
            show_json(job)
        else:
            say(f"{_effect(job)[:1].upper()}{_effect(job)[1:]}.")
    if absent and not ask:  # else each was there, and went with an earlier one
        raise Failure(f"there is no job {', '.join(map(quoted, absent))}", Exit.NOT_FOUND)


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
