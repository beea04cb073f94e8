"""PgQueuer on asyncpg and uvloop, with durable tables and its own autovacuum settings."""

import time
from datetime import timedelta

import asyncpg
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from loadtest.bench.peers.program import run
from loadtest.bench.records import READY, Recorder


async def load(url: str, count: int, start: float) -> float:
    connection = await asyncpg.connect(url)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    await queries.optimize_autovacuum()
    # Delays count from the statement's start, so it takes one statement to hit one instant.
    await queries.enqueue(
        ["noop"] * count,
        [b"%d" % number for number in range(count)],
        [0] * count,
        [timedelta(seconds=start - time.time())] * count,
    )
    due = await connection.fetchval("SELECT min(execute_after) FROM pgqueuer")
    await connection.close()
    return float(due.timestamp())


async def work(url: str, batch: int) -> None:
    recorder = Recorder()
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))

    async def noop(job: Job) -> None:
        recorder.note(int(job.payload))

    manager.entrypoint("noop")(noop)
    print(READY, "noop")
    await manager.run(batch_size=batch)


if __name__ == "__main__":
    run(load, work)
