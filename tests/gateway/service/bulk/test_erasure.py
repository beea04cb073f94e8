"""After an erase no table holds anything of the jobs, and all else is as it was."""

import asyncio
import logging
from itertools import count

import pytest

from tests.support.aging import add_history, days_ago
from tests.support.installation import FAILURE, Api, eventually
from tests.support.pipelines import after, all_counted, start_tasks, story
from tests.support.remains import tables_with
from tests.support.requests import LATER, problem
from tests.support.tasks import QUICK, Task, no_fires_left, refusal, runs_reach, waits_for
from tickwheel import Context, Worker
from tickwheel.domain.problems import Unavailable
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.service import idempotency
from tickwheel.gateway.service.bulk import erasure as service
from tickwheel.store.jobs import selection
from tickwheel.store.lists.orders import LAST_ID
from tickwheel.store.upkeep import erasure

ADA = {"labels": {"customer": "SECRET-label"}}
BY_LABEL = {"label": "customer:SECRET-label", "erase": "true"}
DECADE = {"startTime": "2010-01-01T00:00Z", "endTime": "2020-01-01T00:00Z"}


def key(name):
    return {"Idempotency-Key": name}


async def erase(api, ref, **more):
    return await api.delete(f"/v1/jobs/{ref}", erase="true", **more)


async def test_no_table_holds_anything_of_jobs_in_any_state(tw, receiver):
    first = Api(tw.http, tw.url, tw.key)
    await tw.start_node()
    running = Task(Outcome("SUCCEEDED", result='"SECRET-late"'), held=True)
    handlers = {
        "works": Task(Outcome("SUCCEEDED", result='"SECRET-result"')),
        "fails": Task(Outcome("FAILED", error="SECRET-error", error_code="SECRET-code")),
        "runs": running,
    }
    await tw.executor(handlers, lease=2)
    await tw.put("/v1/limits/l", {"perKey": {"rate": 100, "per": "1h"}})
    await tw.put("/v1/alerts/a", {"target": receiver.url, "cooldown": "1h", "lateAfter": "1s"})
    mine = ADA | {"payload": "SECRET-payload", "limitName": "l", "limitKey": "SECRET-key"}
    hook = mine | {"target": f"{receiver.url}/SECRET-url", "headers": {"X-A": "SECRET-header"}}
    hook["signingSecret"] = "whsec_" + "SECRETsecret" * 4
    dead = await tw.create(**mine, type="fails", name="SECRET-name", maxRetries=0)
    await receiver.received()
    batch = [
        mine | {"type": "works"},
        mine | {"type": "fails", "maxRetries": 0},
        hook,
        mine | {"type": "fails", "backoff": {"initial": "1h"}},
        mine | {"type": "runs"},
        mine | {"type": "nobody", "name": "SECRET-former"},
        mine | {"type": "works", "paused": True},
        mine | {"type": "works", "schedule": {"every": "1s"}},
        mine | LATER,
        LATER | {"payload": "KEPT"},
    ]
    *jobs, kept = (await tw.post("/v1/jobs/batch", {"jobs": batch}, headers=key("b")))["items"]
    jobs += [dead, await tw.post("/v1/jobs", hook | {"paused": True}, headers=key("one"))]
    await tw.patch("/v1/jobs/SECRET-former", {"name": "SECRET-renamed"})
    await tw.delete(f"/v1/jobs/{jobs[8]['jobId']}")
    for job in jobs[:4]:
        await runs_reach(tw, job, 1)
    await running.started()
    await eventually(lambda: tw.sql("SELECT FROM alert_events WHERE kind = 'late'"))
    assert (await tables_with(tw, "SECRET"))["SECRET"] >= {
        *("jobs", "job_labels", "former_names", "fires", "job_runs", "dead_letters"),
        *("idempotency_keys", "alert_events"),
    }

    assert await first.delete("/v1/jobs", **BY_LABEL, dryRun="true") == {"count": 11}
    assert await first.delete("/v1/jobs", **BY_LABEL) == {"count": 11}

    ids = [job["jobId"] for job in jobs]
    remains = await tables_with(tw, "SECRET", *ids)
    assert remains == {job_id: {"idempotency_keys"} for job_id in ids if job_id != dead["jobId"]}
    await eventually(lambda: running.running == 0)
    await tw.finished(await tw.create(type="works", limitName="l", limitKey="other"))
    assert await tables_with(tw, "SECRET-late", "SECRET-payload", *ids) == remains
    assert (await tw.job(kept))["payload"] == "KEPT"
    assert await tw.delete("/v1/jobs", **BY_LABEL) == {"count": 0}


async def test_progress_and_logs_go_too_while_the_task_still_writes_them(tw):
    worker, stopped = Worker(nats_url=tw.nats_url, namespace=tw.namespace), asyncio.Event()

    @worker.task(name="talks", keep_log=True)
    async def talks(ctx: Context):
        try:
            for n in count():
                ctx.progress(0.5, f"SECRET {n}")
                logging.getLogger("talks").warning("SECRET %d", n)
                await asyncio.sleep(0.05)
        finally:
            stopped.set()

    async with worker:
        await tw.create(type="talks", name="n")
        await eventually(lambda: tw.sql("SELECT FROM run_notes"))
        await erase(tw, "n")
        assert await tables_with(tw, "SECRET") == {}
        await eventually(stopped.is_set)
    assert await tables_with(tw, "SECRET") == {}


async def test_an_erase_frees_a_limits_slot_and_does_not_lift_a_keys_rate(tw):
    await tw.executor({"t": (task := Task(held=True))})
    await tw.put("/v1/limits/l", {"concurrency": 1, "perKey": {"rate": 1, "per": "1h"}})
    await tw.create(type="t", name="n", limitName="l", limitKey="a")
    await task.started()
    same, other = await tw.create_many(
        [{"type": "t", "limitName": "l", "limitKey": k} for k in "ab"]
    )

    await erase(tw, "n")

    await tw.until(other, status="RUNNING")
    task.release()
    await tw.finished(other)
    await waits_for(tw, same, "limit")


async def test_a_name_takes_every_job_that_has_had_it_and_an_id_one(tw, monkeypatch):
    monkeypatch.setattr(selection, "STEP", 2)
    monkeypatch.setattr(service, "STEP", 2)
    old = []
    for _ in range(4):
        old.append(await tw.create(**LATER, name="n"))
        await tw.delete("/v1/jobs/n")
    await tw.create(**LATER, name="n")
    await tw.patch("/v1/jobs/n", {"name": "renamed"})
    newest = await tw.create(**LATER, name="n", payload="SECRET")
    kept = await tw.create(**LATER, name="n2")
    stranger = await tw.tenant("stranger")
    theirs = await stranger.create(**LATER, name="n")

    assert (await erase(tw, old[0]["jobId"]))["warnings"] == [f"erased job {old[0]['jobId']}"]
    dry = await erase(tw, "n", dryRun="true")
    answer = await erase(tw, "n")

    assert dry["warnings"] == ["would erase 5 jobs that had the name `n`"]
    assert answer["warnings"] == ["erased 5 jobs that had the name `n`"]
    assert (answer["jobId"], answer["payload"]) == (newest["jobId"], None)
    assert [job["jobId"] for job in await tw.all("/v1/jobs")] == [kept["jobId"]]
    assert await stranger.job(theirs)
    assert await refusal(tw, "DELETE", "/v1/jobs/n?erase=true") == (404, "not_found")
    assert await tw.sql("SELECT FROM former_names") == []


async def test_a_name_that_no_job_has_any_longer_still_finds_it(tw):
    await tw.create(**LATER, name="a")
    for was, now in ("ab", "ba", "ac"):
        await tw.patch(f"/v1/jobs/{was}", {"name": now})
    await erase(tw, "b")
    assert await tw.all("/v1/jobs") == []


async def test_only_a_writer_of_the_tenant_with_the_right_version_erases(tw):
    job = await tw.create(**LATER, **ADA, name="n")
    stranger, reader = await tw.tenant("stranger"), await tw.tenant("acme", read_only=True)
    for ref in ("n", job["jobId"]):
        path = f"/v1/jobs/{ref}?erase=true"
        assert await refusal(stranger, "DELETE", path) == (404, "not_found")
        assert await refusal(reader, "DELETE", path) == (403, "read_only")
        problem(await tw.request("DELETE", path, headers={"If-Match": '"2"'}), 412)
    assert await stranger.delete("/v1/jobs", **BY_LABEL) == {"count": 0}
    assert await refusal(reader, "DELETE", "/v1/jobs", params=BY_LABEL) == (403, "read_only")
    for query in ("?erase=true", "?erase=true&label=", "/n?erase", "/n?dryRun=true"):
        assert await refusal(tw, "DELETE", f"/v1/jobs{query}") == (422, "invalid")
    assert await tw.job(job) == job | {"warnings": []}
    reply = await tw.request("DELETE", "/v1/jobs/n?erase=true", headers={"If-Match": '"1"'})
    assert reply.status == 200


async def test_a_repeated_request_brings_nothing_back(tw, monkeypatch):
    monkeypatch.setattr(idempotency, "REWRITE_BYTES", 1000)
    mine = LATER | ADA | {"payload": "SECRET"}
    requests = {f"k{n}": ("/v1/jobs", mine) for n in range(20)}
    requests["batch"] = "/v1/jobs/batch", {"jobs": [mine, LATER | {"payload": [1.0]}, mine]}
    requests["other"] = "/v1/jobs", LATER

    def ask_all():
        asks = (tw.request("POST", *asked, headers=key(name)) for name, asked in requests.items())
        return asyncio.gather(*asks)

    before = await ask_all()
    await tw.delete("/v1/jobs", **BY_LABEL)
    again = await ask_all()

    assert {(r.status, r.headers["Idempotent-Replayed"]) for r in again} == {(201, "true")}
    assert again[0].json["jobId"] == before[0].json["jobId"]
    statuses = [job["status"] for job in again[-2].json["items"]]
    assert statuses == ["CANCELLED", "SCHEDULED", "CANCELLED"]
    assert again[-2].json["items"][1] == before[-2].json["items"][1]
    assert again[-1].body == before[-1].body
    assert await tables_with(tw, "SECRET") == {}
    assert len(await tw.all("/v1/jobs")) == 2


@pytest.mark.parametrize("fails_at", [None, 1, 2, 4, 8])
async def test_a_job_with_much_history_goes_in_steps_and_asking_again_does_the_rest(
    tw, monkeypatch, fails_at
):
    job = await tw.create(**ADA, type="t", name="n", schedule={"cron": "@daily"})
    waiting = (await tw.post("/v1/jobs/n/backfill", DECADE))["count"]
    for days in (1, 2, 3):
        await add_history(tw, days_ago(days), 2500, '"SECRET"')
    await tw.sql("UPDATE job_runs SET job_id = $1", job["jobId"])
    await add_history(tw, days_ago(4), 2500)  # at the same addresses, in another partition
    await tw.sql(
        """INSERT INTO dead_letters (fire_id, job_id, scheduled_for, attempts, tenant, task, error)
        SELECT gen_random_uuid(), $1, now(), 1, 'acme', 't', 'SECRET'
        FROM generate_series(1, 9000)""",
        job["jobId"],
    )
    monkeypatch.setattr(erasure, "STEP", 1000)
    steps, erase_fires = [], service.erase_fires

    async def failing_once(*arguments):
        steps.append(await erase_fires(*arguments))
        if len(steps) == fails_at:
            raise Unavailable("away")
        return steps[-1]

    monkeypatch.setattr(service, "erase_fires", failing_once)

    if fails_at:
        assert await refusal(tw, "DELETE", "/v1/jobs/n?erase=true") == (503, "unavailable")
        assert (await tw.job(job))["status"] in ("SCHEDULED", "CANCELLED")
    await erase(tw, "n")

    assert steps.count(False) >= waiting // 1000
    assert steps.count(True) >= 9
    assert await tables_with(tw, "SECRET", job["jobId"]) == {}
    assert len(await tw.sql("SELECT FROM job_runs")) == 2500


async def test_jobs_that_run_fail_and_are_replayed_meanwhile_leave_nothing(tw, receiver):
    first = Api(tw.http, tw.url, tw.key)
    await tw.start_node()
    task = Task(Outcome("FAILED", error="SECRET", error_code="x"), takes=0.01)
    await tw.executor({"t": task}, concurrency=100)
    await tw.put("/v1/alerts/a", {"target": receiver.url, "cooldown": "1s"})
    job = ADA | {"type": "t", "payload": "SECRET", "maxRetries": 1, "backoff": QUICK}
    await tw.create_many([job] * 2000)
    await receiver.received()

    async def replay():
        while True:
            reply = await tw.request("POST", "/v1/dead-letters/replay", {"all": True, "rate": 1e5})
            assert reply.status in (200, 503), reply.body
            await asyncio.sleep(0.1)

    replaying = asyncio.create_task(replay())
    answers = await asyncio.gather(*(api.delete("/v1/jobs", **BY_LABEL) for api in (first, tw)))
    assert not replaying.done()
    replaying.cancel()

    assert sum(answer["count"] for answer in answers) == 2000
    assert await tables_with(tw, "SECRET") == {}
    await no_fires_left(tw)
    await eventually(lambda: task.running == 0)
    assert await tables_with(tw, "SECRET") == {}


async def test_an_erased_job_counts_as_cancelled_and_an_erased_follower_never_runs(tw):
    tasks = await start_tasks(tw)
    _, mine, strict, lenient = await tw.create_many(
        [
            ADA | {"type": "never", "name": "first"},
            ADA | after("first", when="finished"),
            after("first"),
            after("first", when="finished"),
        ]
    )

    assert await tw.delete("/v1/jobs", **BY_LABEL) == {"count": 2}

    assert await story(tw, strict) == ("CANCELLED", [("SKIPPED", "after")])
    assert await story(tw, lenient) == ("SUCCEEDED", [("SUCCEEDED", None)])
    await all_counted(tw)
    assert len(tasks["ok"].attempts) == 1
    assert await tables_with(tw, mine["jobId"]) == {mine["jobId"]: {"idempotency_keys"}}


async def test_large_payloads_are_not_all_read_at_once(tw):
    for _ in range(2):
        await tw.create_many([LATER | ADA | {"payload": "x" * 250_000}] * 12)
    label = BY_LABEL["label"]
    async with tw.db.session() as session:
        found, rest = await selection.labelled(session, "acme", label, [label], LAST_ID)
    assert (len(found), rest) == (17, found[-1].id)
    assert await tw.delete("/v1/jobs", **BY_LABEL) == {"count": 24}


async def test_over_nats(tw, ask):
    await tw.executor({"t": Task(FAILURE)})
    await tw.finished(await tw.create(type="t", name="n", maxRetries=0))
    await tw.create(**LATER, **ADA)

    assert (await ask("cancel", {"jobId": "n", "erase": True})).error is None
    assert (await ask("cancel", BY_LABEL | {"erase": True})).body["count"] == 1

    assert await tw.all("/v1/jobs") == await tw.all("/v1/dead-letters") == []
