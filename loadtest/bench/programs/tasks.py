"""The benchmark's worker. Each task only notes its job's number and the time."""

import asyncio
import os
from collections.abc import Awaitable, Callable

from loadtest.bench.records import STOCK, TASKS_VARIABLE, Recorder
from tickwheel import Context, Worker

worker = Worker()
measured, stock = Recorder(), Recorder(STOCK)
worker.on_shutdown(measured.flush)
worker.on_shutdown(stock.flush)


async def noop(number: int) -> None:
    (stock if number < 0 else measured).note(number)


async def minutely(payload: tuple[int, float], ctx: Context) -> None:
    number, measured_minute = payload
    if ctx.scheduled_for.timestamp() == measured_minute:
        measured.note(number)


async def sleep(payload: tuple[int, float]) -> None:
    number, seconds = payload
    await noop(number)
    if seconds:
        await asyncio.sleep(seconds)


async def padded(payload: tuple[int, str]) -> None:
    measured.note(payload[0])


_TASKS: dict[str, Callable[..., Awaitable[None]]] = {
    "noop": noop,
    "other": noop,
    "minutely": minutely,
    "sleep": sleep,
    "padded": padded,
}
for _name in os.environ[TASKS_VARIABLE].split(","):
    worker.task(_name)(_TASKS[_name.partition("-")[0]])  # `sleep-2` is one more that sleeps
