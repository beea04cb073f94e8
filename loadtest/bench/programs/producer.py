"""Creates jobs one by one through `AsyncClient`, as an application's request handlers would.

Arguments: the node's URL, the first number, how many, and how many a second, or 0 for as fast as
it can. The key is in TICKWHEEL_API_KEY.
"""

import asyncio
import sys
import time

import uvloop

from loadtest.bench.api import concurrently
from loadtest.bench.records import CREATED, Recorder, announce_start
from tickwheel import AsyncClient

CALLERS = 64


async def main(url: str, first: int, count: int, rate: int) -> None:
    recorder = Recorder(CREATED)
    async with AsyncClient(url) as client:

        async def create(number: int) -> None:
            if rate:
                await asyncio.sleep(start + (number - first) / rate - time.time())
            recorder.note(number)
            await client.create("noop", payload=number)

        await client.create("noop", payload=-1)  # the first call connects
        start = announce_start()
        await asyncio.sleep(start - time.time() + 0.001)
        await concurrently(CALLERS, create, range(first, first + count))
        recorder.flush()
        await asyncio.Event().wait()  # the meter has yet to read this process


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], *map(int, sys.argv[2:])))
