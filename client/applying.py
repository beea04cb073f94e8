"""Applies the schedules of a worker's tasks, and tells what came of that."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from ..config.outage import Outage
from ..domain.jobs.payloads import encode_json
from ..domain.jobs.sets import SET_LABEL
from ..domain.models import AppliedJob
from ..domain.problems import Invalid
from ..domain.reading.decoding import decode
from ..domain.requests import JobRequest
from .arguments import JobFields, job_body
from .async_client import AsyncClient
from .batching import BATCH_BYTES, in_batches
from .errors import TickwheelError

log = logging.getLogger(__name__)

# Seconds that a start waits for the gateway's verdict.
START_WAIT = 10.0
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0

_JOB_OF_BATCH = re.compile(r"jobs\[([0-9]+)\]")
_MOST_NAMES_SHOWN = 20
_NEWS = {
    "created": (logging.INFO, "Created the jobs %s"),
    "updated": (logging.INFO, "Updated the jobs %s"),
    "over": (logging.WARNING, "The schedules of %s have no occurrence left"),
    "kept": (
        logging.WARNING,
        "The jobs %s were changed, cancelled or removed after this code defined them, and stay so:"
        " `tickwheel apply MODULE:ATTR` would make them match it",
    ),
}


def request_of(job: JobFields) -> JobRequest:
    """As a gateway reads it."""
    return decode(encode_json(job_body(job)), JobRequest)


def batches(jobs: Sequence[JobRequest]) -> Iterator[list[JobRequest]]:
    return in_batches(jobs, (lambda job: len(encode_json(job)), BATCH_BYTES))


def explain(error: TickwheelError, batch: Sequence[JobRequest]) -> str:
    """Why the batch was not applied, by tasks and not by their places in it."""
    if (error.status, error.code) == (404, "not_found"):
        return (
            "this node cannot apply the schedules of tasks: it must be a gateway of a release"
            f" after 0.1.0 ({error.detail})"
        )
    lines = []
    for mistake in error.errors:
        if place := _JOB_OF_BATCH.match(mistake.field or ""):
            detail = mistake.detail.removeprefix(f"`{place[0]}`: ")
            lines.append(f"the task `{batch[int(place[1])].type}`: {detail}")
        else:
            lines.append(mistake.detail)
    return "\n".join(lines)


@asynccontextmanager
async def applying(client: AsyncClient, jobs: Sequence[JobFields]) -> AsyncIterator[None]:
    """Raises `Invalid` for a refusal. If the gateway is away, it keeps trying until the exit."""
    away = asyncio.Event()
    # Its own retries would not say how long they have waited.
    async with AsyncClient(*client._given, timeout=client._timeout, retries=0) as own:
        work = asyncio.create_task(_apply(own, list(map(request_of, jobs)), away))
        work.add_done_callback(lambda _: away.set())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(away.wait(), START_WAIT)
            if not work.done():
                log.warning("Starting without having applied the schedules; still trying")
                work.add_done_callback(_tell_of_failure)
            elif refusal := work.result():
                raise Invalid(
                    f"the worker cannot apply its schedules: {refusal}\n"
                    "To start without them, give --no-apply or `Worker(apply=False)`."
                )
            yield
        finally:
            work.cancel()
            await asyncio.wait([work])


async def _apply(client: AsyncClient, jobs: list[JobRequest], away: asyncio.Event) -> str | None:
    """Gives the reason if they are refused."""
    began, outage, pause = time.monotonic(), Outage(log), FIRST_PAUSE
    for batch in batches(jobs):
        worker = (batch[0].labels or {})[SET_LABEL]
        while True:
            waited = round(time.monotonic() - began, 3) if outage.ongoing else None
            try:
                _tell(await client.apply_set(worker, batch, waited=waited))
                break
            except TickwheelError as error:
                # A full quota passes too, and only if workers run.
                is_passing = error.status in (408, 429) or (error.status or 0) >= 500
                if not is_passing and error.code != "unreachable":
                    return explain(error, batch)
                outage.report(f"The schedules cannot be applied yet: {error.detail}")
                away.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
    outage.end("The schedules have been applied")
    return None


def _tell(applied: list[AppliedJob]) -> None:
    for outcome, (level, text) in _NEWS.items():
        if names := [job.name for job in applied if job.outcome == outcome]:
            more = len(names) - _MOST_NAMES_SHOWN
            log.log(
                level,
                text,
                ", ".join(names[:_MOST_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0),
            )
    for job in applied:
        for warning in job.warnings:
            log.warning("%s: %s", job.name, warning)


def _tell_of_failure(work: asyncio.Task[str | None]) -> None:
    if not work.cancelled() and (cause := work.exception() or work.result()):
        log.error("The schedules were not applied: %s", cause, exc_info=work.exception())
