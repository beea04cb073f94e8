"""Monthly billing from the 31st, with a receiver that charges once however often it is called.

Run it beside `tickwheel dev`, with the `standardwebhooks` package installed and the tenant's
webhook secret in WEBHOOK_SECRET.
"""

import asyncio
import os
import sqlite3

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from tickwheel import AsyncClient

books = sqlite3.connect(":memory:")
books.execute("CREATE TABLE charges (fire_id TEXT PRIMARY KEY, period TEXT, cents INTEGER)")
calls: asyncio.Queue[None] = asyncio.Queue()


async def charge(request: web.Request) -> web.Response:
    body, headers = await request.read(), request.headers
    try:
        plan = Webhook(os.environ["WEBHOOK_SECRET"]).verify(body, dict(headers))
    except WebhookVerificationError:
        return web.Response(status=401)
    # The fire id is the same on every call for one month, and is stored together with the charge.
    with books:
        charged = books.execute(
            "INSERT INTO charges VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            (headers["webhook-id"], headers["Tickwheel-Scheduled-For"], plan["cents"]),
        ).rowcount
    calls.put_nowait(None)
    # The worst moment to fail: the money is taken, and Tickwheel does not learn of it.
    return web.Response(status=500 if charged else 200)


async def main() -> None:
    app = web.Application()
    app.router.add_post("/charge", charge)
    server = web.AppRunner(app)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()

    async with AsyncClient() as client:
        job = await client.create(
            target=f"http://127.0.0.1:{server.addresses[0][1]}/charge",
            payload={"subscription": 42, "cents": 1900},
            every="1mo",
            start_at="2025-01-31 09:00",
            timezone="Europe/Berlin",
            catch_up="all",  # after an outage, bill every month that was missed
            overlap="queue",
            backoff={"initial": "100ms"},
        )
        # Rather than wait for four months, run four that are past. Each is called twice.
        await client.backfill(job, "2025-01-01T00:00Z", "2025-05-01T00:00Z")
        for _ in range(8):
            await calls.get()
        await client.cancel(job)
    await server.cleanup()

    print("8 calls made these charges:")
    for period, cents in books.execute("SELECT period, cents FROM charges ORDER BY period"):
        print(period, cents)


if __name__ == "__main__":
    asyncio.run(main())
