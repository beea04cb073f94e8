"""Why has this not run? `waitingFor`, warnings, tasks and stats."""

import pytest

from tests.support.installation import FAILURE, eventually
from tests.support.tasks import Task, no_fires_left, refusal


async def test_each_reason_for_waiting_is_named(tw):
    held = Task(held=True)
    await tw.executor({"busy": held}, concurrency=1)
    await tw.executor({"held": held, "fails": Task(FAILURE)})
    await tw.put("/v1/limits/one", {"concurrency": 1})
    await tw.create(type="busy")
    await tw.create(type="held", limitName="one")
    await tw.create(name="serial", type="held", overlap="queue")
    await held.started(3)

    await tw.post("/v1/jobs/serial/trigger")
    await tw.create(name="worker", type="nobody")
    await tw.create(name="capacity", type="busy")
    await tw.create(name="limit", type="held", limitName="one")
    await tw.create(name="retry", type="fails", backoff={"initial": "1h"})
    await tw.create(name="future", type="nobody", schedule={"delay": "1h"})

    expected = {name: name for name in ("worker", "capacity", "limit", "retry")}
    expected |= {"serial": "previousRun", "future": None}

    async def as_expected():
        jobs = await tw.all("/v1/jobs")
        return {job["name"]: job["waitingFor"] for job in jobs if job["name"]} == expected

    await eventually(as_expected)


async def test_a_task_that_no_worker_ever_offered_gets_a_warning_with_near_names(tw):
    worker = await tw.executor({"send_invoice": Task()})
    await tw.finished(await tw.create(type="send_invoice"))
    await worker.stop()

    typo, known = await tw.create(type="send_invioce"), await tw.create(type="send_invoice")

    assert typo["warnings"] == [
        "no worker has ever offered the task `send_invioce`: did you mean `send_invoice`?"
    ]
    assert known["warnings"] == []
    await tw.until(known, waitingFor="worker")


async def test_tasks_show_their_workers_and_this_tenants_backlog(tw):
    worker = await tw.executor({"t": (task := Task(held=True))}, concurrency=2)
    jobs = await tw.create_many([{"type": "t"}] * 5 + [{"type": "nobody"}] * 3)
    await tw.create(type="nobody", schedule={"delay": "1h"})
    await (await tw.tenant("other")).create(type="theirs")
    await task.started(2)

    tasks = {task.pop("name"): task for task in await tw.all("/v1/tasks", limit=2)}

    assert list(tasks) == ["nobody", "t", "webhook"]
    assert tasks["nobody"] == {
        "ready": 3,
        "overdue": 0,
        "workers": [],
        "backlog": 3,
        "running": 0,
        "oldestDueAt": jobs[-1]["nextRunAt"],
        "oldestFreeDueAt": jobs[-1]["nextRunAt"],
        "limited": [],
    }
    assert (tasks["t"]["backlog"], tasks["t"]["running"]) == (3, 2)
    assert [(w["workerId"], w["concurrency"]) for w in tasks["t"]["workers"]] == [
        (worker.subject, 2)
    ]


async def test_stats_add_up_what_all_nodes_did_for_the_tenant(tw):
    await tw.start_node()
    for _ in range(2):
        await tw.executor({"t": Task(), "fails": Task(FAILURE)}, lease=30)
    stale = {"type": "t", "deadline": "1s", "schedule": {"runAt": "2020-01-01T00:00Z"}}
    await tw.create_many([{"type": "t"}] * 30 + [{"type": "fails", "maxRetries": 0}] * 4 + [stale])
    other = await tw.tenant("other")
    await no_fires_left(tw)
    await tw.create(type="nobody")

    async def complete():
        stats = await tw.get("/v1/stats", window="5m")
        counts = [stats[key] for key in ("started", "succeeded", "failed", "skipped", "backlog")]
        return counts == [34, 30, 4, 1, 1] and stats

    stats = await eventually(complete)
    assert 0 < stats["lateness"]["p50"] <= stats["lateness"]["p99"]
    assert (stats["step"], len(stats["series"])) == ("10s", 30)
    assert sum(point["started"] for point in stats["series"]) == 34
    assert [node["buckets"] for node in stats["nodes"]] == [128, 128]
    assert (await other.get("/v1/stats"))["lateness"] == {"p50": None, "p99": None}
    assert await refusal(tw, "GET", "/v1/stats?window=2d") == (422, "invalid")


async def test_lateness_is_right_in_every_window_beside_what_a_release_stored(tw):
    await tw.create_many([{"type": "t"}] * 10)
    await tw.sql("UPDATE fires SET due_at = now() - interval '72s'")
    await tw.executor({"t": Task()})
    await no_fires_left(tw)
    rows = await tw.sql("SELECT started_at - scheduled_for AS wait FROM job_runs")
    low, high = 72, 72 + max(row["wait"] for row in rows).total_seconds()

    async def counted():
        return (await tw.get("/v1/stats"))["started"] == 10

    await eventually(counted)
    for window in ("10m", "1h", "5h", "6h", "7h", "1d"):
        stats = await tw.get("/v1/stats", window=window)
        assert low * 0.97 < stats["lateness"]["p50"] <= stats["lateness"]["p99"] < high * 1.03
        assert all(bool(p["started"]) == bool(p["lateness"]["p50"]) for p in stats["series"])

    await tw.sql(
        """INSERT INTO stats SELECT now() - interval '2h', 'acme', node, 10, 10, 0, 0, 4, '{0,10}'
        FROM unnest('{a,b}'::text[]) AS node"""
    )
    stats = await tw.get("/v1/stats", window="1d")
    assert (stats["started"], stats["lateness"]["p50"]) == (30, pytest.approx(0.00425, abs=1e-4))
    assert low * 0.97 < stats["lateness"]["p99"] < high * 1.03
    assert next(point["backlog"] for point in stats["series"] if point["started"]) == 8
