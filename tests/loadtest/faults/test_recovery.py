"""What becomes of running attempts when servers, links and workers fail."""

import asyncio
import shutil
import signal
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import asyncpg
import pytest

from loadtest.faults.link import Link
from loadtest.faults.member import Member
from loadtest.faults.receivers import LOG_VARIABLE, TASK, read_receipts
from tests.support.installation import SUCCESS, Installation, Running, eventually
from tickwheel.actors.executor.ledger_client import LedgerClient
from tickwheel.actors.membership import Membership
from tickwheel.actors.scheduler import ledger
from tickwheel.bus.connection import Bus
from tickwheel.cli.embedded import NatsServer, PostgresServer
from tickwheel.domain.firing.retries import MAX_LOSSES
from tickwheel.domain.problems import Unavailable
from tickwheel.domain.wire import Finish

LEASE = 4


class Held:
    """A task whose attempts go on until they are let go."""

    def __init__(self):
        self.attempts = []
        self.go = asyncio.Event()

    async def __call__(self, attempt):
        self.attempts.append(attempt)
        await self.go.wait()
        return SUCCESS


async def hold(tw, **executor):
    held = Held()
    running = await tw.executor({"long": held}, **{"lease": LEASE} | executor)
    job = await tw.create(type="long")
    await eventually(lambda: held.attempts)
    return held, job, running


async def statuses(tw, job):
    return [run["status"] for run in await tw.runs(job)]


async def assert_ran_once(tw, held, job):
    """It is let go only once the node is entitled to end it."""
    membership = tw.nodes[0].subject.membership
    await eventually(lambda: membership.healthy_for > LEASE + 1, 90)
    held.go.set()
    await tw.finished(job)
    assert await statuses(tw, job) == ["SUCCEEDED"]
    assert len(held.attempts) == 1


@asynccontextmanager
async def linked(url):
    port = urlsplit(url).port
    async with Link(lambda: port) as link:
        yield link, url.replace(f":{port}", f":{link.port}")


@asynccontextmanager
async def connected(tw):
    bus = Bus(tw.settings(), "test")
    running = Running(bus.run, bus)
    await eventually(lambda: bus.is_up)
    try:
        yield bus
    finally:
        await running.stop()


@pytest.fixture
async def worker(tw, tmp_path):
    """A worker process that is started again whenever it dies."""
    receipts = tmp_path / "receipts"
    receipts.touch()
    environment = tw.environment(worker_lease=f"{LEASE}s") | {LOG_VARIABLE: str(receipts)}
    arguments = ["worker", "loadtest.faults.receivers:worker"]
    async with Member("worker", tmp_path, arguments, environment, {}) as member:
        member.receipts = lambda: read_receipts(receipts)
        await member.ready()
        yield member


async def test_a_long_run_survives_an_outage_of_postgres(nats_url, tmp_path):
    with PostgresServer(tmp_path) as postgres:
        async with Installation(postgres.url, nats_url) as tw:
            await tw.start_node()
            held, job, _ = await hold(tw)
            await asyncio.to_thread(postgres.stop)
            await asyncio.sleep(LEASE + 1)
            await asyncio.to_thread(postgres.start)
            await assert_ran_once(tw, held, job)


async def test_a_long_run_survives_the_loss_of_nats_and_its_store(postgres_url, tmp_path):
    with NatsServer(tmp_path) as nats:
        async with Installation(postgres_url, nats.url) as tw:
            await tw.start_node()
            held, job, _ = await hold(tw)
            await asyncio.to_thread(nats.stop)
            shutil.rmtree(tmp_path / "jetstream")
            accepted_meanwhile = await tw.create(type="long", schedule={"delay": "1s"})
            await tw.post(f"/v1/jobs/{accepted_meanwhile['jobId']}/pause")
            await asyncio.sleep(LEASE + 1)
            await asyncio.to_thread(nats.start)
            await assert_ran_once(tw, held, job)
            await tw.post(f"/v1/jobs/{accepted_meanwhile['jobId']}/resume")
            await tw.until(accepted_meanwhile, status="SUCCEEDED")


async def test_a_long_run_survives_connections_to_postgres_going_dead(idle):
    async with linked(idle.postgres_url) as (link, url):
        node = await idle.start_node(database_url=url)
        held, job, _ = await hold(idle)
        link.black_hole()
        await eventually(lambda: not node.subject.membership.reaches_postgres)
        link.mend()
        await idle.start_node(roles="gateway")  # whose connections are sound
        await assert_ran_once(idle, held, job)


async def test_a_result_that_cannot_be_recorded_yet_keeps_its_lease(tw):
    held, job, _ = await hold(tw)
    locker = await asyncpg.connect(tw.postgres_url, server_settings={"search_path": tw.namespace})
    await locker.execute("BEGIN; SELECT FROM jobs FOR UPDATE")
    held.go.set()
    ((let_go,),) = await tw.sql("SELECT now()")
    renewed = f"SELECT FROM fires WHERE lease_until > $1::timestamptz + interval '{LEASE + 2} s'"
    await eventually(lambda: tw.sql(renewed, let_go))
    await locker.close()
    await tw.finished(job)
    assert await statuses(tw, job) == ["SUCCEEDED"]


async def test_a_killed_workers_run_is_retried_and_its_late_result_is_refused(tw, worker):
    job = await tw.create(type=TASK, payload={"serial": 0, "seconds": 600}, maxRetries=0)
    await eventually(worker.receipts)
    async with worker.down(signal.SIGKILL):
        pass
    await eventually(lambda: len(worker.receipts()) == 2, 90)
    first, second = worker.receipts()
    assert second.fire_id == first.fire_id
    assert second.fence > first.fence
    assert (first.attempt, second.attempt) == (1, 2)

    ((scheduled_for,),) = await tw.sql("SELECT scheduled_for FROM fires")
    async with connected(tw) as bus:
        late = Finish([(job["jobId"], scheduled_for, first.fence, SUCCESS)])
        verdicts = await LedgerClient(bus, "late").insist("finish", late)
    assert verdicts.refused == [first.fence]
    runs = [(run["status"], run["errorCode"], run["fenceToken"]) for run in await tw.runs(job)]
    assert runs == [("TIMED_OUT", "executor_lost", first.fence), ("RUNNING", None, second.fence)]


@pytest.mark.timeout(300)
async def test_a_task_that_kills_its_worker_goes_to_the_dead_letters_alone(tw, worker):
    neighbour = {"type": TASK, "payload": {"serial": 0, "seconds": 3}, "maxRetries": 0}
    killer = {"type": TASK, "payload": {"serial": 1, "seconds": 1, "poison": True}}
    poison, *neighbours = await tw.create_many([killer, *[neighbour] * 3])
    await eventually(lambda: idle_fires(tw), 240)

    assert [letter["jobId"] for letter in await tw.all("/v1/dead-letters")] == [poison["jobId"]]
    assert await statuses(tw, poison) == ["TIMED_OUT"] * MAX_LOSSES
    histories = [await statuses(tw, job) for job in neighbours]
    assert all(history[-1] == "SUCCEEDED" for history in histories)
    assert any(history[0] == "TIMED_OUT" for history in histories)


async def idle_fires(tw):
    return not await tw.sql("SELECT FROM fires")


async def test_fires_that_may_lose_no_more_workers_run_one_at_a_time(tw):
    jobs = await tw.create_many([{"type": "suspect"}] * 3)
    await tw.sql("UPDATE fires SET losses = $1, attempts = $1::smallint", MAX_LOSSES - 1)
    running, most = set(), []

    async def suspect(attempt):
        running.add(attempt.fire_id)
        await asyncio.sleep(0.2)
        most.append(len(running))
        running.remove(attempt.fire_id)
        return SUCCESS

    await tw.executor({"suspect": suspect})
    for job in jobs:
        await tw.until(job, status="SUCCEEDED")
    assert most == [1, 1, 1]


async def test_a_lost_attempt_is_ended_even_if_its_owner_has_only_just_come_back(tw):
    class JustBack(Membership):
        healthy_for = 0.0

    (await tw.start_node()).subject.membership.__class__ = JustBack
    held = Held()
    executor = await tw.executor({"long": held}, concurrency=40, lease=2)
    await tw.create_many([{"type": "long"}] * 30)
    await eventually(lambda: len(held.attempts) >= 30)
    await executor.kill()

    async def all_ended():
        return not await tw.sql("SELECT FROM fires WHERE started_at IS NOT NULL")

    await eventually(all_ended)


async def test_a_nodes_dead_connection_takes_none_of_its_requests(idle):
    async with linked(idle.nats_url) as (link, url), connected(idle) as bus:
        node = (await idle.start_node(nats_url=url)).subject
        link.black_hole()
        link.mend()

        async def answers():
            try:
                return await bus.request(bus.subjects.ledger(node.id, "renew"), b'{"claims":[]}', 5)
            except Unavailable:
                return None

        await eventually(answers, 60)
        for _ in range(12):
            assert await answers()


async def test_a_drain_waits_out_an_outage_to_report_its_results(tw):
    held, job, executor = await hold(tw, lease=30, drain_timeout=120)
    await tw.stop_nodes()
    held.go.set()
    stopping = asyncio.create_task(executor.stop())
    done, _ = await asyncio.wait([stopping], timeout=7)
    assert not done
    await tw.start_node()
    await stopping
    assert await statuses(tw, job) == ["SUCCEEDED"]


async def test_a_drain_waits_for_a_start_that_is_slow_to_be_granted(tw, monkeypatch):
    asked, grant, start = asyncio.Event(), asyncio.Event(), ledger.start

    async def slow_start(*arguments):
        asked.set()
        await grant.wait()
        return await start(*arguments)

    async def task(_):
        return SUCCESS

    monkeypatch.setattr(ledger, "start", slow_start)
    executor = await tw.executor({"task": task}, lease=30, drain_timeout=60)
    job = await tw.create(type="task")
    await asked.wait()
    # The goodbye is held back too, or the claim would be taken back before the grant.
    monkeypatch.setattr(LedgerClient, "hello", lambda *_: asyncio.sleep(0))
    await tw.sql("UPDATE executors SET lease_until = now() + interval '1 hour'")
    stopping = asyncio.create_task(executor.stop())
    done, _ = await asyncio.wait([stopping], timeout=7)
    assert not done
    grant.set()
    await stopping
    assert await statuses(tw, job) == ["SUCCEEDED"]
