"""`wait` and `result`."""

import asyncio
import json
import pickle
from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, PATIENCE, eventually
from tests.support.tasks import Task
from tests.support.waiters import waiters_reach
from tickwheel import AsyncClient, JobFailed, TickwheelError
from tickwheel.cli.embedded.ports import free_port
from tickwheel.client import results
from tickwheel.domain.wire import Outcome
from tickwheel.worker.outcomes import outcome_of_result

ANSWER = Outcome("SUCCEEDED", '{"total": 42}')


async def test_a_result_is_whole_or_an_error(tw, client):
    await tw.executor(
        {
            "works": Task(ANSWER),
            "silent": Task(),
            "breaks": Task(FAILURE),
            "long": Task(Outcome("SUCCEEDED", json.dumps("x" * 20_000))),
            "odd": Task(outcome_of_result(object())),
        }
    )

    async def result(task):
        return await client.result(await client.create(task, max_retries=0), timeout=PATIENCE)

    assert await result("works") == {"total": 42}
    assert await result("silent") is None
    for task, code in (("long", "result_truncated"), ("odd", "invalid_result")):
        with pytest.raises(TickwheelError) as raised:
            await result(task)
        assert raised.value.code == code
        assert not isinstance(raised.value, JobFailed)
    with pytest.raises(JobFailed, match="failed: it broke") as raised:
        await result("breaks")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.code, copy.job.last_run.error_code) == ("job_failed", "broken")
    assert (await client.wait(copy.job.job_id)).status == "FAILED"

    with pytest.raises(JobFailed, match="`j` was cancelled") as raised:
        await client.result(await client.cancel(await client.create("t", name="j", delay="1h")))
    assert raised.value.code == "job_cancelled"


async def test_a_job_whose_last_run_was_skipped_has_no_result(tw, client):
    await tw.executor({"t": Task(ANSWER)})
    job = await client.wait(await client.create("t"))
    job.last_run.status, job.last_run.result = "SKIPPED", None
    with pytest.raises(TickwheelError, match="has no result: its last run is SKIPPED"):
        results.result_of(job)


@pytest.mark.parametrize("timeout", [0, -1, 0.2, "200ms", timedelta(seconds=0.2)])
async def test_a_wait_runs_out(client, timeout):
    job = await client.create("t", delay="1h")
    for ref in (job, job.job_id):
        with pytest.raises(TimeoutError, match="is still SCHEDULED"):
            await client.wait(ref, timeout=timeout)
    await client.cancel(job)
    assert (await client.wait(job, timeout=timeout)).status == "CANCELLED"


async def test_mistakes_are_raised_at_once(tw, client, connect):
    for wrong, code in (
        (client.wait("nothing"), "not_found"),
        (client.wait("j", timeout="soon"), "invalid"),
        (client.wait("j", timeout=float("nan")), "invalid"),
        (client.get("j", wait=61), "invalid"),
        (connect(tw.url, "tw_unknown").wait("j"), "unauthorized"),
        (connect(f"http://127.0.0.1:{free_port()}", tw.key, retries=1).wait("j"), "unreachable"),
    ):
        with pytest.raises(TickwheelError) as raised:
            await wrong
        assert raised.value.code == code


async def test_the_clients_timeout_does_not_count_the_wait(tw, connect):
    job = await tw.create(type="t", paused=True)
    hasty = connect(tw.url, tw.key, timeout=2, retries=0)
    assert (await hasty.get(job["jobId"], wait="2500ms")).status == "PAUSED"


async def test_a_long_wait_asks_again_and_stays_with_its_job(tw, client, monkeypatch):
    monkeypatch.setattr(results, "LONGEST_WAIT_SECONDS", 0.2)
    asked, read_job = [], results.read_job
    monkeypatch.setattr(results, "read_job", lambda *a: asked.append(a) or read_job(*a))
    first = await client.create("t", name="j", paused=True)
    waiting = asyncio.create_task(client.wait("j"))
    await eventually(lambda: len(asked) > 1)
    await client.update(first, name="k")
    await client.cancel(await client.create("t", name="j", paused=True))
    count = len(asked)
    await eventually(lambda: len(asked) > count + 1)

    await client.cancel(first)

    assert (await waiting).job_id == first.job_id


async def test_a_wait_survives_a_restart_and_ends_in_time_without_one(idle, connect):
    port = free_port()
    await idle.start_node(port=port)
    client = connect(idle.url, idle.key, retries=0)
    job = await client.create("t")
    waiting = asyncio.create_task(client.result(job, timeout=2 * PATIENCE))
    await waiters_reach(idle, 1)

    await idle.stop_nodes()
    with pytest.raises(TimeoutError, match=r"could not be read .*cannot connect"):
        await client.wait(job, timeout=0.5)
    await idle.start_node(port=port)
    await idle.executor({"t": Task(ANSWER)})

    assert await waiting == {"total": 42}


async def test_waits_do_not_use_up_the_connections_of_an_async_client(tw):
    async with AsyncClient(tw.url, tw.key) as client:
        job = await client.create("t", paused=True)
        waiting = asyncio.gather(*(client.wait(job) for _ in range(150)))
        await waiters_reach(tw, 150)
        await client.cancel(job)
        assert {job.status for job in await waiting} == {"CANCELLED"}


async def test_a_jobs_error_cannot_act_on_the_terminal_of_its_waiter(tw, client):
    await tw.executor({"t": Task(Outcome("FAILED", None, "no\x1b[2J", "broken"))})
    with pytest.raises(JobFailed) as raised:
        await client.result(await client.create("t", max_retries=0), timeout=PATIENCE)
    assert str(raised.value).endswith(r"failed: no\x1b[2J")
