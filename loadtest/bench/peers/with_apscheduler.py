"""APScheduler 3 with its jobs in Postgres. Its manual allows one process for each job store."""

import asyncio
from datetime import UTC, datetime

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from loadtest.bench.peers.program import run
from loadtest.bench.records import READY, Recorder

recorder = Recorder()


async def noop(number: int) -> None:
    recorder.note(number)


def _scheduler(url: str) -> AsyncIOScheduler:
    store = SQLAlchemyJobStore(url=url.replace("postgresql:", "postgresql+psycopg:", 1))
    # By default it drops a job that is more than a second late.
    return AsyncIOScheduler(
        jobstores={"default": store}, job_defaults={"misfire_grace_time": None}, timezone=UTC
    )


async def load(url: str, count: int, start: float) -> float:
    scheduler, due = _scheduler(url), datetime.fromtimestamp(start, UTC)
    scheduler.start(paused=True)
    for number in range(count):
        scheduler.add_job("__main__:noop", "date", args=[number], run_date=due)
    return start


async def work(url: str, _: int) -> None:
    _scheduler(url).start()
    print(READY, "noop")
    await asyncio.Event().wait()


if __name__ == "__main__":
    run(load, work)
