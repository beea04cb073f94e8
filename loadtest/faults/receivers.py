"""The task and the webhook endpoint. Each logs an attempt as it arrives, then does as it is told.

The log is a file that all of them append to, a line with each write, so it outlives a kill.
"""

import asyncio
import ctypes
import os
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec import json

from loadtest.faults.evidence import HELD_TASK, Receipt, Work
from tickwheel import Context, Retry, Worker

TASK = "work"
HOG_TASK = "hog"
LOG_VARIABLE = "FAULTS_RECEIPTS"

# One alone has slots for the slow tasks of a backlog, so that delays are those of recovery.
worker = Worker(concurrency=500)


@worker.task(HELD_TASK)
@worker.task(TASK)
async def work(payload: Work, ctx: Context) -> None:
    receipt = Receipt(ctx.fire_id, ctx.fence, ctx.attempt, time.time(), payload)
    if not await _receive(Path(os.environ[LOG_VARIABLE]), receipt):
        raise Retry("as ordered")


@worker.task(HOG_TASK)
def hog(payload: Work, ctx: Context) -> None:
    receipt = Receipt(ctx.fire_id, ctx.fence, ctx.attempt, time.time(), payload)
    _append(Path(os.environ[LOG_VARIABLE]), receipt)
    if ctx.attempt == 1:
        library = ctypes.PyDLL if payload.hog == "busy" else ctypes.CDLL
        library(None).sleep(int(payload.seconds))


@asynccontextmanager
async def webhook_endpoint(log: Path) -> AsyncIterator[str]:
    """Gives its URL."""
    # Imported here, since workers load this module and are restarted often.
    from aiohttp import web

    async def handle(request: web.Request) -> web.Response:
        headers, payload = request.headers, json.decode(await request.read(), type=Work)
        fence, attempt = int(headers["Tickwheel-Fence"]), int(headers["Tickwheel-Attempt"])
        receipt = Receipt(headers["webhook-id"], fence, attempt, time.time(), payload)
        return web.Response(status=204 if await _receive(log, receipt) else 500)

    app = web.Application()
    app.router.add_post("/", handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def read_receipts(log: Path) -> list[Receipt]:
    return json.Decoder(Receipt).decode_lines(log.read_bytes())


async def _receive(log: Path, receipt: Receipt) -> bool:
    """Says whether the attempt succeeds."""
    _append(log, receipt)
    if receipt.work.hog:
        time.sleep(receipt.work.seconds * (receipt.attempt == 1))  # noqa: ASYNC251
    elif receipt.work.seconds:
        await asyncio.sleep(receipt.work.seconds)
    if receipt.work.poison:
        os.kill(os.getpid(), signal.SIGKILL)
    return receipt.attempt > receipt.work.failures


def _append(log: Path, receipt: Receipt) -> None:
    with log.open("ab", buffering=0) as file:
        file.write(json.encode(receipt) + b"\n")
