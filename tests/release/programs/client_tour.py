"""A user's program that calls every method of the client that its argument names."""

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta

import tickwheel

TARGET = sys.argv[2]


class Tour:
    """Lets one program drive either client, and notes the methods that it calls."""

    def __init__(self, client):
        self.client, self.called = client, set()

    def __getattr__(self, name):
        async def call(*arguments, **options):
            self.called.add(name)
            answer = getattr(self.client, name)(*arguments, **options)
            if isinstance(answer, AsyncIterator):
                return [item async for item in answer]
            if isinstance(answer, Iterator):
                return list(answer)
            return await answer if inspect.isawaitable(answer) else answer

        return call


async def reaches(tw, job, status):
    async with asyncio.timeout(60):
        while (job := await tw.get(job)).status != status:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return job


async def refusal(call):
    try:
        await call
    except tickwheel.TickwheelError as error:
        return error.status, error.code
    raise AssertionError("the call was not refused")


async def rules(tw):
    limit = await tw.put_limit("mail", concurrency=2, rate=100, per=timedelta(minutes=1))
    assert (limit.concurrency, limit.rate, limit.per) == (2, 100, "1m")
    assert await tw.limits() == [await tw.get_limit("mail")] == [limit]
    await tw.put_limit("spare", concurrency=1)
    await tw.delete_limit("spare")
    assert await refusal(tw.get_limit("spare")) == (404, "not_found")

    alert = await tw.put_alert(
        "chat", TARGET, on=["failed", "late"], labels={"a": "b"}, late_after="5m", cooldown=60
    )
    assert (alert.on, alert.late_after, alert.cooldown) == (["failed", "late"], "5m", "1m")
    assert await tw.alerts() == [await tw.get_alert("chat")] == [alert]
    await tw.delete_alert("chat")
    assert await tw.alerts() == []


async def definitions(tw):
    options = {
        "method": "PUT",
        "payload": {"n": [1, None, "é"]},
        "labels": {"team": "billing"},
        "max_retries": 3,
        "timeout": "10s",
        "overlap": "queue",
        "catch_up": "all",
        "deadline": "2h",
        "limit_name": "mail",
        "target": TARGET,
    }
    timing = {"cron": "0 2 29 2 *", "timezone": "Europe/Berlin", "count": 9, "jitter": "1m"}
    more = {"headers": {"X-Token": "t"}, "backoff": {"initial": 1, "factor": 2, "max": "1m"}}
    job = await tw.create(name="report", idempotency_key="k", **options, **timing, **more)
    assert {name: getattr(job, name) for name in options} == options
    assert {name: getattr(job.schedule, name) for name in timing} == timing
    assert (job.headers, job.backoff.max) == ({"X-Token": "********"}, "1m")
    assert await tw.create(name="report", idempotency_key="k", **options, **timing, **more) == job
    assert await tw.get("report") == job

    assert (await tw.update(job, deadline=None, if_version=job.version)).deadline is None
    assert (await tw.pause(job)).status == "PAUSED"
    assert (await tw.resume(job)).status == "SCHEDULED"
    actions = [event.action for event in await tw.events(job)]
    assert actions == ["resumed", "paused", "edited", "created"]

    later = datetime(2099, 1, 1, tzinfo=UTC)
    assert (await tw.put("once", "idle", run_at=later)).next_run_at == later
    both = await tw.put_many(
        [
            {"name": "once", "type": "idle", "delay": "1h"},
            {"name": "often", "type": "idle", "every": "1d", "start_at": later},
        ]
    )
    assert [job.version for job in both] == [2, 1]
    assert (await tw.cancel("once", abort=True)).status == "CANCELLED"
    assert [job.name for job in await tw.jobs(status="SCHEDULED", name_prefix="o")] == ["often"]
    days = await tw.preview(cron="0 0 * * *", after=later, limit=2)
    assert days == [later + timedelta(days=1), later + timedelta(days=2)]

    many = await tw.create_many([{"type": "idle", "labels": {"lot": "1"}}] * 3)
    assert many[0].warnings
    assert len(await tw.jobs(labels={"lot": "1"}, type="idle", limit=2)) == 2
    assert {task.name: task.backlog for task in await tw.tasks()}["idle"] == 3
    assert (await tw.cancel_many({"lot": "1"})).count == 3


async def history(tw):
    job = await reaches(tw, await tw.create(target=f"{TARGET}/gone"), "FAILED")
    (run,) = await tw.runs(job, status="FAILED", error_code="http_410")
    (letter,) = await tw.dead_letters(job, error_code="http_410")
    assert letter.fire_id == run.fire_id == job.last_failure.fire_id
    assert (await tw.replay(all=True, dry_run=True)).count == 1
    assert (await tw.replay([letter.fire_id], rate=10)).count == 1

    fire = await tw.trigger("report")
    assert fire.job_id == (await tw.get("report")).job_id
    daily = await tw.create(target=TARGET, cron="0 0 * * *")
    filled = await tw.backfill(daily, "2020-01-01T00:00:00Z", "2020-01-03T00:00:00Z", force=True)
    assert filled.count == len(filled.occurrences) == 2
    assert run in await tw.runs(type="webhook", start_time=job.created_at)
    stats = await tw.stats("5m")
    assert (stats.window, len(stats.nodes)) == ("5m", 1)


async def refusals(tw):
    assert await refusal(tw.get("nothing")) == (404, "not_found")
    assert await refusal(tw.create("idle", name="report")) == (409, "name_taken")
    assert await refusal(tw.update("once", timeout=1)) == (409, "job_finished")
    assert await refusal(tw.pause("report", if_version=1)) == (412, "version_mismatch")
    assert await refusal(tw.create("idle", cron="61 * * * *")) == (422, "invalid")
    assert await refusal(tw.create("idle", max_retries=-1, timeout="x")) == (422, "invalid")
    assert await refusal(tw.create("idle", limit_name="none")) == (422, "unknown_limit")
    assert await refusal(tw.create("idle", idempotency_key="k")) == (422, "idempotency_key_reused")
    assert await refusal(tw.create("idle", payload="x" * 300_000)) == (413, "too_large")
    stranger = Tour(type(tw.client)(api_key="wrong"))
    assert await refusal(stranger.jobs()) == (401, "unauthorized")
    await stranger.close()


async def main():
    tw = Tour(getattr(tickwheel, sys.argv[1])())
    for part in (rules, definitions, history, refusals):
        await part(tw)
    await tw.close()
    methods = {name for name, _ in inspect.getmembers(type(tw.client), callable) if name[0] != "_"}
    print(*sorted(methods - tw.called))


asyncio.run(main())
