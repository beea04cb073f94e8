"""What an executor reports: a bad item fails alone, and some failures are given more tries."""

import asyncio
from contextlib import suppress

import pytest

from tests.support.installation import SUCCESS, Running, eventually
from tests.support.tasks import QUICK
from tickwheel import Fail, Retry, Worker
from tickwheel.actors.executor import ledger_client
from tickwheel.actors.executor.ledger_client import LedgerClient
from tickwheel.bus.connection import Bus
from tickwheel.domain.problems import Unavailable
from tickwheel.domain.wire import Claim, Hello, Outcome, Release, Renew
from tickwheel.worker.outcomes import outcome_of_error


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (Outcome("FAILED", error="busy", error_code="mine", retry_after="30"), "mine"),
        (Outcome("FAILED", error="busy", retry_after="soon"), "invalid_report"),
        (Outcome("DONE"), "invalid_report"),
    ],
)
async def test_a_report_that_cannot_be_read_fails_alone(tw, outcome, code):
    together, arrived = asyncio.Event(), []

    async def task(attempt):
        arrived.append(attempt)
        await together.wait()
        return outcome if bytes(attempt.fire.payload) == b"0" else SUCCESS

    await tw.executor({"t": task})
    jobs = await tw.create_many([{"type": "t", "payload": n, "maxRetries": 0} for n in range(6)])
    await eventually(lambda: len(arrived) == 6)
    together.set()

    bad, *good = [await tw.finished(job) for job in jobs]
    assert (bad["status"], bad["lastRun"]["errorCode"]) == ("FAILED", code)
    assert {job["status"] for job in good} == {"SUCCEEDED"}


@pytest.fixture
async def ledger(idle):
    bus = Bus(idle.settings(), "test")
    running = Running(bus.run, bus)
    yield LedgerClient(bus, "worker")
    await running.stop()


async def test_a_value_that_postgres_refuses_is_refused_alone(tw, ledger):
    never = asyncio.Event()
    await tw.executor({"t": lambda _: never.wait()})
    await tw.until(await tw.create(type="t"), status="RUNNING")
    (row,) = await tw.sql("SELECT job_id::text, scheduled_for, fence FROM fires")
    good = Claim(*row)
    bad = [Claim("no id", good.scheduled_for, 7), Claim(good.job_id, good.scheduled_for, 1 << 63)]

    verdicts = await ledger.insist("renew", Renew([bad[0], good, bad[1]]))

    assert sorted(verdicts.refused) == [7, 1 << 63]


async def test_many_fires_are_handed_back_in_one_commit(tw, ledger):
    """With a commit for each, the answer would come too late, and each repeat later still."""
    await tw.create_many([{"type": "t"}] * 100)

    async def all_claimed():
        with suppress(Unavailable):
            await ledger.hello(Hello("worker", ["t"], 1000))
        rows = await tw.sql("SELECT job_id::text, scheduled_for, fence FROM fires WHERE fence > 0")
        return len(rows) == 100 and [Claim(*row) for row in rows]

    await ledger.insist("release", Release(1, await eventually(all_claimed), delay=3600))

    commits = await tw.sql("SELECT count(*) FROM fires WHERE state = 'pending' GROUP BY xmin::text")
    assert [count for (count,) in commits] == [100]


async def test_a_request_that_cannot_be_read_is_not_repeated(tw, ledger, caplog):
    verdicts = await ledger.insist("renew", Renew([Claim("id", "no time", 7)]))
    assert verdicts.refused == [7]
    assert "a node cannot read a renew request" in caplog.text


async def test_a_request_that_nobody_answers_is_logged(ledger, caplog, monkeypatch):
    monkeypatch.setattr(ledger_client, "QUIET_FOR", 0.1)
    asking = asyncio.create_task(ledger.insist("renew", Renew([])))
    await eventually(lambda: "no node has answered a renew request" in caplog.text)
    asking.cancel()


@pytest.mark.parametrize(
    ("payload", "retries", "attempts"), [("text", 10, 4), ("text", 1, 2), (1, 10, 1)]
)
async def test_a_payload_that_does_not_fit_is_retried_three_times(tw, payload, retries, attempts):
    worker = Worker(tw.nats_url, namespace=tw.namespace, drain_timeout=0)

    @worker.task
    async def old(payload: int):
        raise Fail("the task's own verdict", code="invalid_payload")

    async with worker:
        job = await tw.create(type="old", payload=payload, maxRetries=retries, backoff=QUICK)
        await tw.until(job, status="FAILED")
    assert [run["errorCode"] for run in await tw.runs(job)] == ["invalid_payload"] * attempts


@pytest.mark.parametrize(
    ("after", "seconds"), [(600, 600), ("30", 30), ("5m", 300), ("soon", None), ([], None)]
)
def test_a_subclass_of_retry_may_set_its_own_wait(after, seconds):
    class ByClass(Retry):
        pass

    ByClass.after = after
    by_instance = Retry()
    by_instance.after = after
    for error in (ByClass(), by_instance):
        outcome = outcome_of_error(error)
        assert outcome.retry_after == seconds
        assert ("cannot be used" in outcome.error) == (seconds is None)
    assert outcome_of_error(ByClass(after=1)).retry_after == 1
