"""`--wait`"""

import asyncio
import json

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import FAILURE, PATIENCE
from tests.support.tasks import Task
from tests.support.waiters import waiters_reach
from tickwheel import Snooze
from tickwheel.cli import tail
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.service import waits
from tickwheel.worker.outcomes import outcome_of_error


@pytest.fixture
def run(idle):
    return lambda line, **options: tickwheel(idle.url, idle.key, *line.split(), **options)


async def test_the_end_of_a_job_is_heard_of_without_polling(tw, run, monkeypatch):
    monkeypatch.setattr(tail, "POLL_SECONDS", 60)
    for line in ("jobs create t --name j --wait", "jobs trigger j --wait"):
        worker = await tw.executor({"t": (task := Task(Outcome("SUCCEEDED", "42"), held=True))})
        command = asyncio.create_task(run(line))
        await waiters_reach(tw, 1)
        task.release()
        assert (await asyncio.wait_for(command, PATIENCE)).stdout.endswith("\n  42\n")
        await worker.stop()


async def test_an_attempt_that_does_not_finish_its_job_ends_the_wait(tw, run):
    await tw.executor({"works": Task(takes=0.6), "breaks": Task(FAILURE, takes=0.6)})
    assert (
        "it broke" in (await run("jobs create breaks --backoff-initial 1h --wait", status=7)).stdout
    )
    await run("jobs create works --name j --cron @yearly")
    assert "SUCCEEDED" in (await run("jobs trigger j --wait")).stdout


async def test_a_job_that_ends_without_a_run_ends_the_wait(tw, run):
    command = asyncio.create_task(run("jobs create t --name j --delay 1h --wait", status=7))
    await waiters_reach(tw, 1)
    await tw.delete("/v1/jobs/j")
    assert "the job is CANCELLED" in (await command).stderr


async def test_an_attempt_that_goes_on_after_a_cancel_is_waited_for(tw, run):
    await tw.executor({"t": (task := Task(held=True))})
    command = asyncio.create_task(run("jobs create t --name j --wait"))
    await task.started()
    await tw.delete("/v1/jobs/j")
    await waiters_reach(tw, 0)
    task.release()
    assert "SUCCEEDED" in (await command).stdout


async def test_a_snooze_is_not_the_outcome(tw, run):
    outcomes = iter([outcome_of_error(Snooze("100ms")), Outcome("SUCCEEDED", "42")])
    await tw.executor({"t": Task(lambda attempt: next(outcomes))})
    assert (await run("jobs create t --wait")).stdout.endswith("\n  42\n")


async def test_it_works_where_the_node_refuses_to_wait(idle, run, monkeypatch):
    monkeypatch.setattr(waits, "MOST_WAITERS", 0)
    await idle.start_node()
    await idle.executor({"t": Task(takes=0.6)})
    assert "SUCCEEDED" in (await run("jobs create t --wait")).stdout


async def test_a_result_that_was_cut_is_marked_wherever_it_is_printed(tw, run):
    await tw.executor({"t": Task(Outcome("SUCCEEDED", json.dumps("x" * 20_000)))})
    assert "only this part" in (await run("jobs create t --name j --wait")).stdout
    assert json.loads((await run("jobs trigger j --wait --json")).stdout)["resultTruncated"]
    for line in ("runs list", "jobs show j"):
        assert "(cut)" in (await run(line)).stdout
