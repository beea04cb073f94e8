"""The reference for webhooks: one aiohttp process that posts numbers and does nothing else.

Arguments: the URL, the first number, and how many. It prints the time at which it will begin.
"""

import asyncio
import sys
import time

import aiohttp
import uvloop

from loadtest.bench.api import concurrently
from loadtest.bench.records import announce_start

CONNECTIONS = 100  # aiohttp's default


async def main(url: str, first: int, count: int) -> None:
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:

        async def post(number: int) -> None:
            async with session.post(url, data=b"%d" % number, raise_for_status=True) as reply:
                await reply.read()

        start = announce_start()
        await asyncio.sleep(start - time.time() + 0.001)
        await concurrently(CONNECTIONS, post, range(first, first + count))
        await asyncio.Event().wait()  # the meter has yet to read this process


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
