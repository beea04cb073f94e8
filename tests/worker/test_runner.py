import asyncio
import logging
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import date, timedelta

import pydantic
import pytest

from tests.support.attempts import an_attempt
from tickwheel import Fail, Retry, Snooze
from tickwheel.actors.executor.threads import Threads
from tickwheel.domain.problems import Invalid
from tickwheel.domain.wire import MAX_ERROR_CHARS
from tickwheel.worker.functions import TaskFunction
from tickwheel.worker.hooks import Hooks
from tickwheel.worker.outcomes import SUCCEEDED
from tickwheel.worker.runner import Runner


@pytest.fixture
def run():
    threads = Threads("test", 8)

    def run(function, payload=b"null", around=()):
        hooks = Hooks()
        for hook in around:
            hooks.add_around(hook)
        runner = Runner(TaskFunction(function), hooks, threads)
        return asyncio.create_task(runner.handle(an_attempt(payload)))

    yield run
    threads.close()


@pytest.fixture(params=["plain", "async"])
def raising(request):
    def make(error):
        def plain():
            raise error

        async def not_plain():
            raise error

        return plain if request.param == "plain" else not_plain

    return make


class Receipt(pydantic.BaseModel):
    day: date


async def test_results_become_json(run):
    assert await run(lambda: None) is SUCCEEDED
    assert (await run(lambda: 0)).result == "0"
    outcome = await run(lambda: [Receipt(day=date(2027, 3, 1)), 10**30])
    assert outcome.result == f'[{{"day":"2027-03-01"}},{10**30}]'


@pytest.mark.parametrize("result", [object(), "\udcff", {(1, 2): 3}])
async def test_a_result_that_is_not_json_does_not_undo_the_success(run, result):
    outcome = await run(lambda: result)
    assert (outcome.status, outcome.result) == ("SUCCEEDED", None)
    assert "result was not stored" in outcome.error


@pytest.mark.parametrize(
    "kind", [ValueError, TimeoutError, SystemExit, KeyboardInterrupt, asyncio.CancelledError]
)
async def test_any_exception_is_retried_and_shows_only_the_users_frames(run, raising, kind):
    outcome = await run(raising(kind("boom")))
    assert (outcome.status, outcome.error_code, outcome.retry) == ("FAILED", kind.__name__, True)
    assert outcome.error.endswith(f"{kind.__name__}: boom")
    assert outcome.error.count('File "') == 1
    assert __file__ in outcome.error


async def test_stop_iteration_in_a_thread_is_a_failure_like_any_other(run):
    assert "StopIteration" in (await run(lambda: next(iter([])))).error


async def test_retry_and_fail_steer(run, raising):
    retry = await run(raising(Retry("busy", after=timedelta(minutes=1))))
    assert (retry.error, retry.error_code, retry.retry_after) == ("busy", "Retry", 60)
    fail = await run(raising(Fail("no such card", code="card")))
    assert (fail.error, fail.error_code, fail.retry) == ("no such card", "card", False)


def test_a_wait_that_makes_no_sense_is_refused_where_it_is_written():
    assert Retry(after=timedelta(seconds=-1)).after == 0
    with pytest.raises(TypeError, match="after=30"):
        Retry(30)
    for after in (float("nan"), float("inf")):
        with pytest.raises(ValueError, match="a year at most"):
            Retry(after=after)


async def test_a_payload_that_does_not_fit_is_left_to_the_nodes_to_retry(run, caplog):
    def task(payload: int): ...

    outcome = await run(task, b'"seven"')
    assert (outcome.error_code, outcome.retry) == ("invalid_payload", False)
    assert "Task report failed: the payload" in caplog.text


async def test_a_long_traceback_keeps_its_last_frame_and_its_cause(run):
    def task(depth):
        try:
            if depth:
                task(depth - 1)
        finally:
            raise ValueError(f"start {depth} " + "x" * 100_000 + " end")

    error = (await run(task, b"9")).error
    assert len(error) == MAX_ERROR_CHARS
    assert "in task" in error
    assert "ValueError: start 9" in error
    assert error.endswith("x end")


async def test_an_exception_that_cannot_be_printed_still_gives_an_outcome(run, raising):
    class Unprintable(Fail):
        def __init__(self): ...

        def __str__(self):
            raise RuntimeError

    outcome = await run(raising(Unprintable()))
    assert (outcome.status, outcome.retry) == ("FAILED", False)


async def test_plain_functions_run_side_by_side(run):
    everyone = threading.Barrier(8, timeout=30)
    outcomes = await asyncio.gather(*(run(lambda: everyone.wait()) for _ in range(8)))
    assert {outcome.result for outcome in outcomes} == set("01234567")


async def test_a_cancelled_plain_function_is_told_and_waited_for(run):
    contexts, finish = asyncio.Queue(), threading.Event()
    loop = asyncio.get_running_loop()

    def task(ctx):
        loop.call_soon_threadsafe(contexts.put_nowait, ctx)
        finish.wait(30)

    running = run(task)
    ctx = await contexts.get()
    assert not ctx.cancelled
    for _ in range(2):
        running.cancel()
        await asyncio.wait([running], timeout=0.02)
        assert (ctx.cancelled, running.done()) == (True, False)
    finish.set()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_an_async_function_behind_a_plain_decorator_is_awaited(run):
    async def task():
        return 7

    assert (await run(lambda: task())).result == "7"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_plain_hook_runs_where_the_task_does_and_an_async_one_around_it(run, is_async):
    seen = []

    def note(what):
        seen.append((what, threading.current_thread() is threading.main_thread()))

    def plain_hook(ctx):
        note("before")
        try:
            yield
        finally:
            note("after")

    async def async_hook(ctx):
        note(ctx.task)
        try:
            yield
        except SystemExit:
            raise Fail("mapped") from None

    def task():
        note("task")
        sys.exit(1)

    async def async_task():
        task()

    outcome = await run(async_task if is_async else task, around=[plain_hook, async_hook])
    assert seen == [("report", True), *[(step, is_async) for step in ("before", "task", "after")]]
    assert outcome.error == "mapped"


async def test_a_hook_may_be_a_context_manager_and_swallow_an_error(run, raising):
    @contextmanager
    def hook(ctx):
        with suppress(KeyError):
            yield

    assert await run(raising(KeyError()), around=[hook]) is SUCCEEDED


@pytest.mark.parametrize(
    ("hook", "message"), [(lambda ctx: None, "must `yield`"), (lambda: (yield), r"with \(ctx\)")]
)
def test_a_hook_of_the_wrong_shape_is_refused(hook, message):
    with pytest.raises(Invalid, match=message):
        Hooks().add_around(hook)


async def test_an_accident_is_an_error_and_a_success_only_for_debugging(run, raising, caplog):
    caplog.set_level(logging.DEBUG, "tickwheel")
    await run(lambda: None)
    await run(raising(error := ValueError("boom")))
    success, failure = caplog.records
    assert (success.levelname, failure.levelname) == ("DEBUG", "ERROR")
    assert failure.fire_id == an_attempt().fire_id
    assert (failure.getMessage(), failure.exc_info[1]) == ("Task report failed", error)
    assert caplog.text.count("ValueError: boom") == caplog.text.count('File "') == 1


def caused(error):
    error.__cause__ = OSError("refused")
    return error


class Empty(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize(
    ("error", "level", "message", "traced"),
    [
        (SystemExit(1), "ERROR", "failed", True),
        (Empty(), "ERROR", "failed", True),
        (Fail("no card"), "ERROR", "failed for good", True),
        (Retry("100% busy"), "WARNING", "failed: 100% busy", False),
        (caused(Retry("busy")), "WARNING", "failed", True),
        (Snooze("5m"), "DEBUG", "will run again: snoozed for 5m", False),
    ],
)
async def test_how_each_exception_is_logged(run, raising, caplog, error, level, message, traced):
    caplog.set_level(logging.DEBUG, "tickwheel")
    await run(raising(error))
    (record,) = caplog.records
    assert (record.levelname, record.getMessage()) == (level, f"Task report {message}")
    assert bool(record.exc_info) == traced


async def test_being_cancelled_by_other_code_is_an_error(run, caplog):
    async def task():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    await asyncio.wait([run(task)])
    (record,) = caplog.records
    assert (record.levelname, record.exc_info[0]) == ("ERROR", asyncio.CancelledError)
