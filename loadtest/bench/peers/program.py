"""The command line that every peer's program has.

`load COUNT SECONDS` installs the peer's schema and stores no-op jobs, numbered from 0, which may
take that long. `work SIZE` runs them until it is killed; what SIZE tunes is up to the peer.
"""

import os
import sys
import time
from collections.abc import Awaitable, Callable

import psutil
import uvloop

DUE = "Due at"


def run(
    load: Callable[[str, int, float], Awaitable[float]], work: Callable[[str, int], Awaitable[None]]
) -> None:
    """`load` gives the due time as it was stored."""

    async def main() -> None:
        url = os.environ["TICKWHEEL_DATABASE_URL"]
        if sys.argv[1] == "load":
            # The workers come next, and will take about as long to start as this process did.
            start_up = time.time() - psutil.Process().create_time()
            due = time.time() + float(sys.argv[3]) + 1.5 * start_up
            print(DUE, await load(url, int(sys.argv[2]), due))
        else:
            await work(url, int(sys.argv[2]))

    uvloop.run(main())
