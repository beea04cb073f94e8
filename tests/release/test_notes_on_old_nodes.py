"""Today's worker, with progress, logs and a snooze, against a released node."""

import asyncio
import logging

from tickwheel import Snooze, Worker
from tickwheel.actors.executor import note_sender


async def test_notes_are_left_out_quietly_and_a_snooze_is_a_retry(released, blank):
    node = await released.start_first_node(blank)
    worker = Worker(blank.nats_url, namespace=blank.namespace, keep_log=True)

    @worker.task
    async def task(ctx):
        ctx.progress(0.5)
        logging.getLogger("shop").warning("hello")
        if ctx.attempt == 1:
            await asyncio.sleep(3 * note_sender.INTERVAL)
            raise Snooze(0)

    async with worker:
        job = await blank.finished(await blank.create(type="task", backoff={"initial": "1h"}))

    endings = [(run["status"], run["errorCode"]) for run in await blank.runs(job)]
    assert endings == [("FAILED", "snoozed"), ("SUCCEEDED", None)]
    assert "invalid" not in node.output
