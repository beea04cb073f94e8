from datetime import UTC, datetime

import pytest

from tests.gateway.dashboard.history.staging import (
    YEARLY,
    act,
    let_time_pass,
    notice,
    notice_says,
    path_of,
)
from tests.gateway.dashboard.looking import LATER
from tests.support.installation import FAILURE
from tests.support.tasks import Task
from tickwheel.gateway.dashboard.receipts import Receipt, write_receipt


async def test_an_action_on_a_job_that_has_ended_meanwhile_says_that_nothing_was_done(tw, visitor):
    await tw.executor({"t": Task()})
    ran = path_of(await tw.finished(await tw.create(type="t")))
    for action, done in (("cancel", "cancelled"), ("pause", "paused"), ("resume", "resumed")):
        said = await notice(visitor, await act(visitor, ran, action=action))
        assert said == f"Nothing was {done}: the job had already run, and succeeded."

    later = path_of(await tw.create(**LATER))
    for action, said in [
        ("cancel", "The job was cancelled."),
        ("cancel", "The job had already been cancelled."),
        ("trigger", "Nothing was triggered: the job had been cancelled."),
    ]:
        assert await notice(visitor, await act(visitor, later, action=action)) == said


async def test_a_cancel_tells_of_the_attempt_that_runs_on(tw, visitor, monkeypatch):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.until(await tw.create(type="t"), status="RUNNING")
    address = await act(visitor, path_of(job), action="cancel")
    with monkeypatch.context() as patch:
        let_time_pass(patch)
        assert "had already started, and is still running" in await notice(visitor, address)
    assert "An attempt is still running" in (await visitor.get(path_of(job))).text
    task.release()
    await notice_says(visitor, address, "had already started, and succeeded.")
    let_time_pass(monkeypatch)
    assert await notice(visitor, address) == ""


async def test_a_cancel_with_abort_says_when_the_attempt_has_stopped(tw, visitor):
    await tw.executor({"t": Task(held=True)})
    job = await tw.until(await tw.create(type="t"), status="RUNNING")
    address = await act(visitor, path_of(job), action="cancel", abort="on")
    await notice_says(visitor, address, "was cancelled, and its running attempt was aborted")


async def test_a_trigger_tells_what_its_fire_waits_for_and_how_it_ended(tw, visitor, monkeypatch):
    await tw.put("/v1/holds/t", {})
    await tw.put("/v1/limits/one", {"concurrency": 1})
    job = await tw.create(type="t", schedule=YEARLY, limitName="one")
    address = await act(visitor, path_of(job), action="trigger")
    with monkeypatch.context() as patch:
        let_time_pass(patch)
        await notice_says(visitor, address, "The extra fire has not started: t is on hold.")
        await tw.delete("/v1/holds/t")
        await notice_says(visitor, address, "has not started: waiting for a worker.")
        await tw.executor({"t": (task := Task(held=True))})
        await notice_says(visitor, address, "attempt 1 is running")
        second = await act(visitor, path_of(job), action="trigger", once="2")
        await notice_says(visitor, second, "has not started: waiting for the limit one.")
    task.release()
    await notice_says(visitor, address, "The extra fire ran and succeeded.")
    let_time_pass(monkeypatch)
    assert await notice(visitor, address) == ""


async def test_a_trigger_tells_of_a_failure_and_of_a_skip(tw, visitor):
    await tw.executor({"t": Task(FAILURE)})
    given = {"type": "t", "schedule": YEARLY, "overlap": "skip"}
    retried = path_of(await tw.create(**given, backoff={"initial": "1h"}))
    address = await act(visitor, retried, action="trigger")
    await notice_says(visitor, address, "ran and failed. Its next attempt is due in")
    address = await act(visitor, retried, action="trigger", once="2")
    assert "did not run. It was skipped: an earlier fire" in await notice(visitor, address)
    final = path_of(await tw.create(**given, maxRetries=0, paused=True))
    address = await act(visitor, final, action="trigger", once="3")
    await notice_says(visitor, address, "The extra fire ran and failed. See")


async def test_a_pause_and_a_resume_say_what_holds_now(tw, visitor):
    path = path_of(await tw.create(type="t"))
    paused = await act(visitor, path, action="pause")
    assert await notice(visitor, paused) == "The job was paused."
    assert "already paused" in await notice(visitor, await act(visitor, path, action="pause"))
    resumed = await act(visitor, path, action="resume")
    assert await notice(visitor, paused) == ""
    await notice_says(visitor, resumed, "but its fires cannot start yet: waiting for a worker.")

    await tw.executor({"t": (task := Task(held=True))})
    await task.started()
    assert await notice(visitor, resumed) == "The job was resumed."
    assert "is still running" in await notice(visitor, await act(visitor, path, action="pause"))
    assert await notice(visitor, resumed) == ""


@pytest.mark.parametrize(
    ("action", "facts", "said"),
    [
        ("create", {}, "The job was created."),
        ("edit", {"version": 2, "changed": []}, "Nothing was changed"),
        ("edit", {"version": 2, "changed": ["Timeout", "Name"]}, "Changed: Timeout and Name."),
        ("edit", {"version": 1, "changed": ["Name"]}, "It has been changed again since."),
    ],
)
async def test_the_form_is_answered_here(tw, visitor, monkeypatch, action, facts, said):
    job = await tw.create(**LATER)
    await tw.patch(f"/v1/jobs/{job['jobId']}", {"timeout": "7s"})
    receipt = Receipt(action, facts, datetime.now(UTC))
    address = f"{path_of(job)}?done={write_receipt(receipt, visitor.cookie.partition('=')[2])}"
    assert said in await notice(visitor, address)
    let_time_pass(monkeypatch)
    assert await notice(visitor, address) == ""
