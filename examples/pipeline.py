"""A shop's exports, then a merge, then a notice, with a clean-up on failure, all as one batch.

It runs twice: on Monday all goes well, and on Tuesday an export fails. Run it beside
`tickwheel dev`.
"""

import asyncio
from dataclasses import dataclass

from tickwheel import AsyncClient, Context, Fail, Job, JobFields, Worker

ORDERS = {"north": 120, "south": 80, "west": 45}

worker = Worker()
# Stands in for a file store. Jobs pass nothing to their followers, so they meet here.
files: dict[str, dict[str, int]] = {"monday": {}, "tuesday": {}}


@dataclass
class Part:
    day: str
    region: str


@worker.task("export_orders")
async def export_orders(payload: Part) -> int:
    if payload == Part("tuesday", "west"):
        raise Fail("the database of the west is locked")
    files[payload.day][payload.region] = ORDERS[payload.region]
    return ORDERS[payload.region]


@worker.task("merge_exports")
async def merge_exports(day: str, ctx: Context) -> int:
    ctx.progress(0.5, f"adding up {len(ORDERS)} exports")
    files[day]["all"] = sum(files[day][region] for region in ORDERS)
    return files[day]["all"]


@worker.task("send_notice")
async def send_notice(day: str) -> str:
    return f"the report has {files[day]['all']} orders"


@worker.task("clean_up")
async def clean_up(day: str) -> str:
    return f"removed {len(files.pop(day, {}))} files"


def pipeline(day: str) -> list[JobFields]:
    """A job may follow those before it in the batch, by their names."""
    parts = {f"{day}.export.{region}": Part(day, region) for region in ORDERS}
    merge = f"{day}.merge"
    return [
        *(JobFields(name=name, type="export_orders", payload=part) for name, part in parts.items()),
        {"name": merge, "type": "merge_exports", "payload": day, "after": list(parts)},
        {"name": f"{day}.notice", "type": "send_notice", "payload": day, "after": merge},
        # A merge that is skipped for a failed export ends as FAILED, so this covers them all.
        {
            "name": f"{day}.clean-up",
            "type": "clean_up",
            "payload": day,
            "after": {"jobs": merge, "when": "failed"},
        },
    ]


def outcome(job: Job) -> object:
    run = job.last_run
    if run is None or run.status == "SKIPPED":
        return "skipped"
    return run.result if run.status == "SUCCEEDED" else run.error


async def main() -> None:
    async with worker, AsyncClient() as client:
        await worker.ready()
        for day in ("monday", "tuesday"):
            for created in await client.create_many(pipeline(day)):
                job = await client.wait(created, timeout=60)
                print(f"{job.name} {job.status}: {outcome(job)}")


if __name__ == "__main__":
    asyncio.run(main())
