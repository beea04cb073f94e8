"""A task for a bare executor whose attempts a test can watch, hold and steer."""

import asyncio
import json
from datetime import UTC, datetime

from tests.support.installation import SUCCESS, eventually

QUICK = {"initial": "50ms", "factor": 2}


def time_of(text):
    return datetime.fromisoformat(text)


def now():
    return datetime.now(UTC)


class Task:
    """`outcome` is an Outcome, or a function from the attempt to one."""

    def __init__(self, outcome=SUCCESS, *, held=False, takes=0):
        self.outcome, self.takes = outcome, takes
        self.attempts = []
        self.running = self.most_running = 0
        self._released = asyncio.Event()
        if not held:
            self.release()

    async def __call__(self, attempt):
        self.attempts.append(attempt)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            await self._released.wait()
            await asyncio.sleep(self.takes)
        finally:
            self.running -= 1
        return self.outcome(attempt) if callable(self.outcome) else self.outcome

    @property
    def times(self):
        return [attempt.fire.scheduled_for for attempt in self.attempts]

    def release(self):
        self._released.set()

    async def started(self, count=1, timeout=30):
        await eventually(lambda: len(self.attempts) >= count, timeout)
        return self.attempts


async def rewind(tw, job, by):
    """Makes it as if the job had been created `by` earlier, and nothing had run since."""
    await tw.sql(
        """WITH job AS (UPDATE jobs SET anchor = anchor - $2::interval WHERE id = $1)
        UPDATE fires SET scheduled_for = scheduled_for - $2, due_at = due_at - $2,
            missed_at = missed_at - $2, start_by = start_by - $2
        WHERE job_id = $1""",
        job["jobId"],
        by,
    )


async def no_fires_left(tw, timeout=30):
    async def probe():
        return not await tw.sql("SELECT FROM fires LIMIT 1")

    await eventually(probe, timeout)


async def runs_reach(tw, job, count, **filters):
    """The job's finished runs, oldest first, once there are so many."""

    async def probe():
        runs = await tw.all(f"/v1/jobs/{job['jobId']}/runs", **filters)
        runs = [run for run in runs[::-1] if run["finishedAt"]]
        return runs if len(runs) >= count else None

    return await eventually(probe)


async def refusal(api, method, path, body=None, **options):
    reply = await api.request(method, path, body, **options)
    return reply.status, reply.json.get("code")


def payloads(task):
    """Of its attempts, in the order in which they started."""
    return [json.loads(bytes(attempt.fire.payload)) for attempt in task.attempts]


async def waits_for(api, job, reason):
    """The job, once `waiting` has this reason."""

    async def probe():
        seen = await api.job(job)
        return seen if (seen["waiting"] or {}).get("reason") == reason else None

    return await eventually(probe)


async def shows(api, kind, name, **figures):
    """Waits until the task or limit of this name has these figures in its list."""
    seen = []

    async def probe():
        seen[:] = [item for item in await api.all(f"/v1/{kind}") if item["name"] == name]
        return seen and figures.items() <= seen[0].items()

    try:
        await eventually(probe)
    except AssertionError:
        raise AssertionError(f"wanted {figures}, and found {seen}") from None
