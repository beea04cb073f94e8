"""`tickwheel export`: prints what the server has as a schedules file."""

import click

from ...domain.jobs.sets import SET_LABEL
from ...domain.models import Job
from ...domain.requests import AlertRequest, LimitRequest
from ..connection import Exit, Failure, connect, holds_of
from ..flags import name_of
from ..output import note
from ..progress import progress
from ..schedules import stored
from ..schedules.writing import Part, write_schedules

_LOOK_FOR_UNNAMED = 1000
_ABOUT_HOLDS = "Each apply puts these on hold again: remove those that are not meant to last."


@click.command()
@click.option(
    "--set",
    "set_name",
    metavar="NAME",
    callback=name_of("--set"),
    help="Only this set's jobs, the limits that they name, and the alerts on its label.",
)
def export(set_name: str | None) -> None:
    """Print the named, unfinished jobs, the limits, holds and alerts as a schedules file.

    Header values and signing secrets come out as ********, which keeps them when the file is
    applied here.
    """
    client = connect()
    listed = client.jobs(labels={SET_LABEL: set_name}) if set_name else stored.named_jobs(client)
    unfinished, names = [], {}
    with progress("Reading", None) as advance:
        for job in listed:
            if not stored.is_finished(job):
                unfinished.append(job)
            names[job.job_id] = job.name
            advance(1)
        jobs = [job for _, job in sorted(stored.holders_of_names(unfinished).items())]
        outside = stored.jobs_by_id(client, stored.followed_ids(jobs) - names.keys(), ())
    names |= {job_id: job.name for job_id, job in outside.items()}
    # A name means its unfinished job, else the newest. The others that have had it go by their ids.
    holders = {name: job_id for job_id, name in sorted(names.items()) if name}
    holders |= {job.name: job.job_id for job in jobs if job.name}
    refs = {job_id: name for name, job_id in holders.items()}
    limits, alerts = list(client.limits()), list(client.alerts())
    holds = [] if set_name else holds_of(client)

    if set_name:
        if not jobs:
            raise Failure(f"no unfinished job is in the set `{set_name}`", Exit.NOT_FOUND)
        named = {job.limit_name for job in jobs}
        limits = [limit for limit in limits if limit.name in named]
        alerts = [alert for alert in alerts if alert.labels.get(SET_LABEL) == set_name]
    else:
        if len(sets := {job.labels.get(SET_LABEL) for job in jobs}) == 1:
            set_name = sets.pop()
        if any(not job.name for job in client.jobs(status="SCHEDULED", limit=_LOOK_FOR_UNNAMED)):
            note("Warning: jobs without a name were left out")

    text = write_schedules(
        set_name,
        limits=[_part(x.name, stored.present_rule(x, LimitRequest)) for x in limits],
        holds=[Part({hold.task: True for hold in holds}, [_ABOUT_HOLDS])] if holds else [],
        alerts=[_part(x.name, stored.present_rule(x, AlertRequest)) for x in alerts],
        jobs=[_job_part(job, refs, in_set=bool(set_name)) for job in jobs],
    )
    click.echo((text or "jobs: []\n").encode(), nl=False)


def _job_part(job: Job, names: dict[str, str], *, in_set: bool) -> Part:
    fields = stored.present_job(job) | {"paused": job.paused or None}
    fields["labels"] = {k: v for k, v in job.labels.items() if k != SET_LABEL or not in_set}
    if job.after:
        fields["after"] = {
            "jobs": [names.get(j, j) for j in job.after.jobs],
            "when": job.after.when,
        }
    if not job.unreadable:
        return _part(job.name, fields)
    # Left out, the job would be pruned; with an empty schedule it would fire at once. The key
    # `unreadable` makes `apply` refuse the file instead, until someone has filled in the gaps.
    lacking = ", ".join(f"`{field}`" for field in job.unreadable)
    advice = f"the server cannot read {lacking} of `{job.name}`: fill that in before you apply this"
    note(f"Warning: {advice}")
    fields = {name: value for name, value in fields.items() if name not in job.unreadable}
    return _part(job.name, fields | {"unreadable": [*job.unreadable]})._replace(comments=[advice])


def _part(name: str | None, fields: stored.Fields) -> Part:
    return Part({"name": name} | stored.without_defaults(fields))
