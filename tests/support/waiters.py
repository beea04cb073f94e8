"""Callers who wait for a job."""

import asyncio

from tests.support.installation import eventually


def wait_for(api, job, wait="60s"):
    """Sends the request, and gives the task that gets its reply."""
    return asyncio.create_task(api.request("GET", f"/v1/jobs/{job['jobId']}?wait={wait}"))


async def waiters_reach(api, count):
    async def probe():
        async with api.http.get(f"{api.url}/metrics") as reply:
            return f"\ntickwheel_waiters {count}.0\n" in await reply.text()

    await eventually(probe)
