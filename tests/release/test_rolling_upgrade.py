"""A released node goes on working after today's node has migrated the schema under it."""

import asyncio

from tests.release.answers import differences
from tests.release.copies import settings_of
from tests.support.installation import Api, eventually
from tests.support.tasks import QUICK, runs_reach


async def work(api, receiver):
    """Takes jobs through each kind of write that a node makes."""
    hooks = [await api.create(target=receiver.url) for _ in range(10)]
    stumbling = await api.create(type="stumble", backoff=QUICK)
    failing = await api.create(type="give_up")
    late = await api.create(type="nobody", deadline="1s")
    counted = await api.create(type="echo", schedule={"every": "1s", "count": 2}, overlap="queue")
    resting = await api.create(type="echo", schedule={"cron": "0 0 29 2 *"}, paused=True)
    held = await api.create(type="hold")

    path = f"/v1/jobs/{resting['jobId']}"
    await api.post(f"{path}/trigger")
    year = {"startTime": "2020-01-01T00:00:00Z", "endTime": "2021-01-01T00:00:00Z"}
    await api.post(f"{path}/backfill", year)
    await api.post(f"{path}/resume")
    await runs_reach(api, resting, 2, status="SUCCEEDED")
    await api.patch(path, {"schedule": {"delay": "10ms"}})

    await api.until(held, status="RUNNING")
    await api.patch(f"/v1/jobs/{held['jobId']}", {"paused": True, "payload": 1})
    await api.delete(f"/v1/jobs/{held['jobId']}", abort="true")

    await api.until(failing, status="FAILED")
    await api.post("/v1/dead-letters/replay", {"filter": {"jobId": failing["jobId"]}})
    await runs_reach(api, failing, 2, status="FAILED")
    await runs_reach(api, late, 1, status="SKIPPED")
    await runs_reach(api, held, 1, status="CANCELLED")
    for job in (*hooks, stumbling, counted, resting):
        await api.until(job, status="SUCCEEDED")


async def test_a_released_node_works_beside_todays_and_after_it(released, blank, receiver):
    node = await released.start_first_node(blank)
    await released.start_worker(settings_of(blank) | {"TICKWHEEL_WORKER_LEASE": "6s"})
    old = Api(blank.http, blank.url, blank.key)
    # The node now has prepared statements, which the migration must not break.
    await work(old, receiver)

    await blank.start_node()

    async def both_schedule():
        nodes = (await old.get("/v1/stats"))["nodes"]
        return len(nodes) == 2 and all(node["buckets"] for node in nodes)

    await eventually(both_schedule)
    await asyncio.gather(work(old, receiver), work(blank, receiver))
    for path in ("/v1/jobs", "/v1/runs", "/v1/dead-letters"):
        assert differences(await old.all(path), await blank.all(path), path) == []

    await blank.stop_nodes()
    await work(old, receiver)
    assert "Traceback" not in node.output
