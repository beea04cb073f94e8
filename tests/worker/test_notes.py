"""Progress and logs, from a worker's tasks to the API, and the ids on log records."""

import asyncio
import contextvars
import io
import logging
import threading
from decimal import Decimal

import pytest

from tests.support.installation import Api, eventually
from tests.support.notes import latest_run
from tickwheel import Client, Progress, Worker
from tickwheel.domain.wire import MAX_LOG_BYTES
from tickwheel.testing import run_task

log = logging.getLogger("shop")


@pytest.fixture
def worker(tw, caplog):
    caplog.set_level(logging.INFO)
    return Worker(tw.nats_url, namespace=tw.namespace, keep_log=True)


def messages(run):
    return [line.partition(" shop: ")[2] for line in run["log"].splitlines()]


@pytest.mark.parametrize("kind", ["plain", "awaiting"])
async def test_they_show_on_another_node_while_it_runs_and_stay(tw, worker, kind):
    first = Api(tw.http, tw.url, tw.key)
    await tw.start_node()
    go = threading.Event()

    def begin(ctx):
        ctx.progress(0.4, "shard 20")
        log.info("read %d rows", 7)
        log.debug("below the level")

    def end(ctx):
        ctx.progress(1)
        log.warning("done")

    @worker.task
    def plain(ctx):
        begin(ctx)
        go.wait(60)
        end(ctx)

    @worker.task
    async def awaiting(ctx):
        begin(ctx)
        await asyncio.to_thread(go.wait, 60)
        end(ctx)

    async with worker:
        job = await tw.create(type=kind, name="export")
        for api in (first, tw):
            run = await latest_run(api, job, "read 7 rows")
            assert (run["status"], run["jobName"]) == ("RUNNING", "export")
            assert run["progress"] == {"fraction": 0.4, "message": "shard 20"}
        go.set()
        run = (await tw.finished(job))["lastRun"]

    assert messages(run) == ["read 7 rows", "done"]
    assert run["logBytes"] == len(run["log"])
    assert await tw.all("/v1/runs") == [run]
    assert [listed["lastRun"] for listed in await tw.all("/v1/jobs")] == [run | {"log": None}]
    with Client(tw.url, tw.key) as client:
        assert (await asyncio.to_thread(client.get, "export")).last_run.progress == Progress(
            1, None
        )


async def test_the_last_of_them_are_recorded_with_a_timeout(tw, worker):
    @worker.task
    async def slow(ctx):
        try:
            await asyncio.Event().wait()
        finally:
            ctx.progress(message="stopped")
            log.info("last words")

    async with worker:
        job = await tw.finished(
            await tw.create(type="slow", name="n", timeout="200ms", maxRetries=0)
        )

    run = job["lastFailure"]
    assert (run["status"], run["jobName"], messages(run)) == ("TIMED_OUT", "n", ["last words"])
    assert run["progress"] == {"fraction": None, "message": "stopped"}


@pytest.mark.parametrize("of_worker", [False, True])
async def test_a_log_is_kept_only_where_that_was_chosen(tw, worker, of_worker):
    worker.keep_log = of_worker
    choices = {"yes": True, "no": False, "unsaid": None}
    for name, choice in choices.items():
        worker.task(name, keep_log=choice)(lambda: log.info("secret"))

    async with worker:
        jobs = [await tw.finished(await tw.create(type=name)) for name in choices]

    assert [bool(job["lastRun"]["log"]) for job in jobs] == [True, False, of_worker]
    assert len(await tw.sql("SELECT FROM run_notes")) == 1 + of_worker


async def test_runs_that_share_a_loop_and_threads_keep_their_logs_apart(tw, worker):
    @worker.task
    async def awaiting(n):
        for _ in range(3):
            log.info("%d", n)
            await asyncio.to_thread(log.info, "%d", n)

    @worker.task
    def plain(n):
        for _ in range(3):
            log.info("%d", n)
            inner = threading.Thread(target=contextvars.copy_context().run, args=(log.info, n))
            stranger = threading.Thread(target=contextvars.Context().run, args=(log.info, "no"))
            for thread in (inner, stranger):
                thread.start()
                thread.join()

    async with worker:
        kinds = ["awaiting", "plain"] * 50
        jobs = await tw.create_many([{"type": t, "payload": n} for n, t in enumerate(kinds)])
        for job in jobs:
            assert messages((await tw.finished(job))["lastRun"]) == [str(job["payload"])] * 6


async def test_odd_text_spoils_nothing(tw, worker, monkeypatch):
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr(log, "handlers", [logging.NullHandler()])

    @worker.task
    def odd(ctx):
        ctx.progress(Decimal("0.5"), "\0\udcff" + "x" * 1000)
        log.info("🙂" * 100_000)
        log.info("%d", "no number")
        log.info("a\0b\udcff\x1b[2J")

    async with worker:
        run = (await tw.finished(await tw.create(type="odd")))["lastRun"]

    assert run["progress"] == {"fraction": 0.5, "message": "\ufffd\\udcff" + "x" * 192 + "…"}
    assert MAX_LOG_BYTES - 4 < len(run["log"].encode()) <= MAX_LOG_BYTES < run["logBytes"]
    smiles, unformatted, last = run["log"].splitlines()
    assert set(smiles) == {"🙂"}
    assert "cannot be formatted" in unformatted
    assert last.endswith(r"a\x00b\udcff\x1b[2J")


async def test_users_handlers_get_the_ids_whatever_else_they_do(tw, worker, monkeypatch):
    def redact(record):
        record.msg = record.msg.replace("hunter2", "***")
        return True

    def factory(*arguments, **options):
        record = logging.LogRecord(*arguments, **options)
        record.mine = "m"
        return record

    handler = logging.StreamHandler(output := io.StringIO())
    handler.setFormatter(logging.Formatter("%(mine)s %(job_id)s %(fire_id)s %(message)s"))
    handler.addFilter(redact)

    @worker.task
    def task():
        log.info("key hunter2")
        log.info("own", extra={"job_id": 7})

    async with worker:
        monkeypatch.setattr(logging, "_logRecordFactory", factory)
        monkeypatch.setattr(log, "handlers", [handler])
        run = (await tw.finished(await tw.create(type="task")))["lastRun"]
        log.info("outside")

    assert output.getvalue().splitlines() == [
        f"m {run['jobId']} {run['fireId']} key ***",
        f"m 7 {run['fireId']} own",
        "m None None outside",
    ]
    assert messages(run) == ["key *** mine=m", "own mine=m"]


async def test_a_page_of_runs_ends_early_for_its_logs_and_loses_none(tw, worker, monkeypatch):
    monkeypatch.setattr("tickwheel.store.notes.details.PAGE_LOG_BYTES", 3 * MAX_LOG_BYTES)
    worker.task("loud")(lambda: log.info("x" * 20_000))
    async with worker:
        jobs = await tw.create_many([{"type": "loud"}] * 10)
        await eventually(lambda: tw.sql("SELECT FROM job_runs HAVING count(*) = 10"))

    assert len((await tw.get("/v1/runs"))["items"]) == 3
    runs = await tw.all("/v1/runs")
    assert sorted(run["jobId"] for run in runs) == sorted(job["jobId"] for job in jobs)
    assert {len(run["log"]) for run in runs} == {MAX_LOG_BYTES}


def test_a_fraction_out_of_range_is_mended_with_one_warning(caplog):
    def task(ctx):
        for fraction in (0.1 * 3 / 0.3, 40, -1, float("nan"), float("inf")):
            ctx.progress(fraction, "m")

    seen = []
    run_task(task, on_progress=seen.append)
    assert seen == [Progress(fraction, "m") for fraction in (1, 1, 0, None, 1)]
    assert caplog.messages == ["Task task gave 40.0 as its progress, which goes from 0 to 1"]
    run_task(task)


def test_a_message_in_place_of_the_fraction_is_explained():
    with pytest.raises(TypeError, match="message="):
        run_task(lambda ctx: ctx.progress("shard 20"))
