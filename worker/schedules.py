"""The recurring jobs that stand beside a worker's tasks."""

from collections.abc import Mapping
from typing import cast

from ..client.arguments import JobFields
from ..domain.problems import Invalid
from .offers import Offer

SET_LABEL = "tickwheel.set"


def scheduled_jobs(worker: str | None, offers: Mapping[str, Offer]) -> list[JobFields]:
    """The job `<worker>.<task>`, in the set `<worker>`, for each task with a schedule."""
    jobs = []
    for task, offer in offers.items():
        if not offer.recurrence:
            continue
        if worker is None:
            raise Invalid(f'the task `{task}` has a schedule, so write `Worker(name="...")`')
        labels = {**(offer.defaults.get("labels") or {}), SET_LABEL: worker}
        own = {"name": f"{worker}.{task}", "type": task, "labels": labels}
        jobs.append(cast(JobFields, {**offer.defaults, **offer.recurrence, **own}))
    return jobs
