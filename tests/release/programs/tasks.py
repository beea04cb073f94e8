"""A user's worker."""

import asyncio
from pathlib import Path

from tickwheel import Fail, Retry, Worker

worker = Worker()


@worker.task
def echo(payload):
    return payload


@worker.task("describe.run")
async def describe(ctx):
    return {
        "type": ctx.task,
        "tenant": ctx.tenant,
        "jobId": ctx.job_id,
        "fireId": ctx.fire_id,
        "attempt": ctx.attempt,
        "fenceToken": ctx.fence,
        "workerId": ctx.worker_id,
        "traceId": ctx.trace_id,
    }


@worker.task
def stumble(ctx):
    if ctx.attempt == 1:
        raise ValueError("it broke")
    if ctx.attempt == 2:
        raise Retry(after=0.05, code="not_yet")


@worker.task
def postpone():
    raise Retry(after="1h")


@worker.task
def give_up():
    raise Fail("no such customer", code="unknown_customer")


@worker.task
async def hold(ctx):
    """Ends once the working directory has a file that is named after the job's id."""
    while not await asyncio.to_thread(Path(ctx.job_id).exists):  # noqa: ASYNC110
        await asyncio.sleep(0.1)


@worker.task
async def count(payload, ctx):
    """Leaves a line for each attempt. One whose payload names a file waits for that."""
    with Path("attempts").open("a") as attempts:  # noqa: ASYNC230
        print(ctx.job_id, file=attempts)
    while payload and not await asyncio.to_thread(Path(payload).exists):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
