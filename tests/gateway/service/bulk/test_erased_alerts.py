"""An alert forgets an erased job at every stage of a message, and still tells of the others."""

import asyncio
import json
from datetime import timedelta

import pytest
from aiohttp import web

from tests.support.installation import eventually
from tests.support.remains import tables_with
from tests.support.tasks import Task, no_fires_left, runs_reach
from tickwheel.domain.text.alert_message import message_without
from tickwheel.domain.wire import Outcome
from tickwheel.store import alerts
from tickwheel.store.upkeep import erasure, retention

WAITING_FOR_A_LOCK = "SELECT FROM pg_locks WHERE NOT granted"


@pytest.fixture
async def failed(tw, receiver):
    """Two jobs have failed, and the alert is cooling down. Gives the one to erase."""
    fail = Task(lambda a: Outcome("FAILED", error=bytes(a.fire.payload).decode(), retry=False))
    await tw.executor({"t": fail})
    await tw.put("/v1/alerts/a", {"target": receiver.url, "cooldown": "1h"})
    await tw.sql("UPDATE alerts SET quiet_until = now() + interval '1h'")
    jobs = await tw.create_many(
        [{"type": "t", "name": n, "payload": n} for n in ("SECRET", "KEPT")]
    )
    await no_fires_left(tw)
    return jobs[0]


async def send(tw):
    await tw.sql("UPDATE alerts SET quiet_until = now()")
    return (await eventually(lambda: tw.all("/v1/jobs", label="tickwheel.alert:a")))[0]


async def erase(tw, job):
    await tw.delete("/v1/jobs/SECRET", erase="true")
    remains = await tables_with(tw, "SECRET", job["jobId"])
    assert remains in ({}, {job["jobId"]: {"idempotency_keys"}})


def names_only_the_other(message):
    (group,) = message["events"]
    assert (group["count"], [job["name"] for job in group["jobs"]]) == (2, ["KEPT"])
    assert "KEPT" in message["text"]


async def test_before_the_message_is_made(tw, receiver, failed):
    await erase(tw, failed)
    await send(tw)
    (request,) = await receiver.received()
    names_only_the_other(json.loads(request.body))


@pytest.mark.parametrize("status", [200, 410, 500], ids=["sent", "given up", "to be retried"])
async def test_after_a_reply_that_echoes_it(tw, receiver, failed, status):
    receiver.respond = lambda request: web.Response(status=status, text=request.body.decode())
    message = await send(tw)
    await runs_reach(tw, message, 1)
    assert await tw.sql("SELECT FROM job_runs r WHERE task = 'webhook' AND r::text ~ 'SECRET'")

    await erase(tw, failed)

    message = await tw.job(message)
    names_only_the_other(message["payload"])
    assert message["lastRun"]["status"] == ("SUCCEEDED" if status == 200 else "FAILED")
    assert (message["lastFailure"] is None) == (status == 200)


@pytest.mark.parametrize("cancelled", [False, True])
async def test_while_the_message_is_being_sent(tw, receiver, failed, cancelled):
    answering = asyncio.Event()

    async def echo(request):
        await answering.wait()
        return web.Response(text=request.body.decode())

    receiver.respond = echo
    message = await send(tw)
    await receiver.received()
    if cancelled:
        await tw.delete(f"/v1/jobs/{message['jobId']}")

    await erase(tw, failed)
    answering.set()

    await no_fires_left(tw)
    assert (await tw.job(message))["status"] == ("CANCELLED" if cancelled else "SUCCEEDED")
    assert await tables_with(tw, "SECRET") == {}
    if not cancelled:
        names_only_the_other(json.loads(receiver.requests[-1].body))


async def test_while_the_message_is_being_made(tw, failed, monkeypatch):
    made, note_mentions = asyncio.Event(), alerts.note_mentions

    async def slowly(session, message_ids):
        await note_mentions(session, message_ids)
        made.set()
        await eventually(lambda: session.fetch(WAITING_FOR_A_LOCK))

    monkeypatch.setattr(alerts, "note_mentions", slowly)
    await tw.sql("UPDATE alerts SET quiet_until = now()")
    await made.wait()

    await erase(tw, failed)

    names_only_the_other((await send(tw))["payload"])


async def test_while_it_is_being_found_late(idle, receiver):
    await idle.start_node(roles="gateway")
    await idle.put("/v1/alerts/a", {"target": receiver.url, "lateAfter": "1s"})
    job = await idle.create(type="t", name="SECRET")
    await idle.sql("UPDATE fires SET due_at = now() - interval '1m'")

    async with idle.db.transaction(30) as session:
        await alerts.note_late_fires(session, 30)
        assert await session.fetch("SELECT FROM alert_events WHERE samples::text ~ 'SECRET'")
        erasing = asyncio.create_task(erase(idle, job))
        await eventually(lambda: session.fetch(WAITING_FOR_A_LOCK))

    await erasing


async def test_many_messages_are_rewritten_in_steps(tw, failed, monkeypatch):
    monkeypatch.setattr(erasure, "REWRITE_STEP", 2)
    for sent in range(10):
        await tw.post("/v1/jobs/SECRET/trigger")
        await no_fires_left(tw)
        if sent < 5:
            await tw.sql("UPDATE alerts SET quiet_until = now()")
            await eventually(lambda: tw.sql("SELECT WHERE NOT EXISTS (TABLE alert_events)"))
    await erase(tw, failed)

    await retention.remove_finished_jobs(tw.db.transaction, timedelta(0))
    assert await tw.sql("TABLE alert_mentions") == []


def test_a_message_that_cannot_be_read_is_replaced_whole():
    assert b"SECRET" not in message_without(b'{"edited": "SECRET"}', set())
