"""Reminders in each customer's local time, which get moved and cancelled.

A job is named after what it reminds of, so the program keeps no job ids: booking and moving are
the same call. Run it beside `tickwheel dev`.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tickwheel import AsyncClient, Context, Worker

worker = Worker()
sent = asyncio.Event()


@dataclass
class Reminder:
    customer: str
    timezone: str


@worker.task("send_reminder")
async def send_reminder(payload: Reminder, ctx: Context) -> None:
    local = ctx.scheduled_for.astimezone(ZoneInfo(payload.timezone))
    print(f"reminded {payload.customer} at {local:%H:%M:%S %Z}")
    sent.set()


async def remind(client: AsyncClient, booking: int, reminder: Reminder, local: datetime) -> None:
    """`local` has no offset: it is what the customer's clock will show."""
    job = await client.put(
        f"booking-{booking}",
        "send_reminder",
        payload=reminder,
        run_at=local.isoformat(),
        timezone=reminder.timezone,
        labels={"customer": reminder.customer},
        deadline=timedelta(hours=1),  # no reminder is better than a very late one
    )
    print(f"{job.name}: {local:%H:%M} in {reminder.timezone} is {job.next_run_at:%H:%M} UTC")


async def main() -> None:
    tokyo = Reminder("customer-1", "Asia/Tokyo")
    denver = Reminder("customer-2", "America/Denver")
    morning = datetime.fromisoformat("2040-01-15 09:00")

    async with worker, AsyncClient() as client:
        await worker.ready()
        await remind(client, 1, tokyo, morning)
        await remind(client, 2, denver, morning)
        await remind(client, 3, denver, morning.replace(month=7))

        cancelled = await client.cancel_many({"customer": denver.customer})
        print(f"{denver.customer} left: {cancelled.count} reminders cancelled")

        soon = datetime.now(ZoneInfo(tokyo.timezone)) + timedelta(seconds=2)
        await remind(client, 1, tokyo, soon.replace(tzinfo=None))
        await sent.wait()


if __name__ == "__main__":
    asyncio.run(main())
