"""Jobs that follow jobs, for tests."""

from tests.support.installation import FAILURE, eventually
from tests.support.tasks import Task


def after(*jobs, when=None, **fields):
    """A request for a job that follows these, which are names or jobs."""
    refs = [job if isinstance(job, str) else job["jobId"] for job in jobs]
    return {"type": "ok", "after": {"jobs": refs} | ({"when": when} if when else {})} | fields


async def start_tasks(tw):
    """`ok` succeeds, `bad` fails, and `slow` succeeds once released. Nobody offers `never`."""
    tasks = {"ok": Task(), "bad": Task(FAILURE), "slow": Task(held=True)}
    await tw.executor(tasks, concurrency=200)
    return tasks


async def all_counted(tw):
    async def probe():
        return not await tw.sql("SELECT FROM endings")

    await eventually(probe)


async def all_finished(tw):
    async def probe():
        return not await tw.sql("SELECT FROM jobs WHERE finished_at IS NULL LIMIT 1")

    await eventually(probe, 90)
    await all_counted(tw)
    assert not await tw.sql("SELECT FROM followers UNION ALL SELECT FROM follows WHERE waits")


async def story(tw, job):
    """Its last status, and each run's status and code."""
    status = (await tw.finished(job))["status"]
    return status, [(run["status"], run["errorCode"]) for run in await tw.runs(job)]
