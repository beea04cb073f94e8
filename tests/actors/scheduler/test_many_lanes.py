"""Shapes with a limit, a key, a host or a task for each customer. Work is counted, not timed."""

import asyncio
from collections import Counter
from urllib.parse import urlsplit

import pytest

from loadtest.faults.link import DISTANT, Link
from tests.support.installation import eventually
from tests.support.tasks import Task, no_fires_left
from tickwheel.store import backlog, database
from tickwheel.store.statements import Statement

LIMITS = """INSERT INTO limits (tenant, name, rate, per, start_times, start_counts)
    SELECT 'acme', 'l' || n, $2, '1h', ARRAY[now()], '{1}' FROM generate_series(0, $1 - 1) n"""


@pytest.fixture
def statements(monkeypatch):
    """How often the nodes of this process have run each, and how many lanes each was given."""
    seen, arguments = Counter(), Statement.arguments

    def counting(self, values):
        lanes = values.get("lanes", ())
        count = lanes.count('"') // 2 if isinstance(lanes, str) else len(lanes)
        seen.update({self.name: 1, f"lanes of {self.name}": count})
        return arguments(self, values)

    monkeypatch.setattr(Statement, "arguments", counting)
    return seen


async def test_many_limits_take_few_statements_with_a_distant_postgres(idle, receiver, statements):
    await idle.start_node(roles="gateway")
    await idle.sql(LIMITS, 1000, 100)
    await idle.create_many([{"target": receiver.url, "limitName": f"l{n}"} for n in range(1000)])
    port = urlsplit(idle.postgres_url).port
    async with Link(lambda: port) as link:
        link.delay = DISTANT
        url = idle.postgres_url.replace(f":{port}", f":{link.port}")
        node = await idle.start_node(roles="scheduler,webhooks", database_url=url)

        await receiver.received(1000)
        await node.stop()

    assert statements["log_starts"] <= statements["lock_free_limits"] < 500
    logged = "SELECT DISTINCT (SELECT sum(n) FROM unnest(start_counts) n) FROM limits"
    assert await idle.sql(logged) == [(2,)]


async def test_used_up_limits_are_parked_and_delay_no_job_without_one(tw, statements):
    await tw.sql(LIMITS, 3000, 1)
    await tw.create_many([{"type": "t", "limitName": f"l{n}"} for n in range(3000)])
    await tw.executor({"t": (task := Task())}, concurrency=32)
    await eventually(lambda: statements["lanes of rooms"] >= 3000)

    for _ in range(20):
        await tw.finished(await tw.create(type="t"))

    assert len(task.attempts) == 20
    assert statements["lanes of claim"] < 200


async def test_a_parked_lane_goes_on_though_the_news_of_its_limit_was_lost(tw):
    await tw.sql(LIMITS, 1, 1)
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", limitName="l0")
    await tw.sql("INSERT INTO holds VALUES ('acme', 'u')")
    await tw.executor({"u": Task()})
    held = await tw.create(type="u")
    await tw.finished(await tw.create(type="t"))

    await tw.sql("WITH lifted AS (DELETE FROM holds) UPDATE limits SET rate = 2")

    await tw.finished(job)
    await tw.finished(held)


@pytest.mark.parametrize("shape", ["tenants", "limits"])
async def test_one_hanging_host_in_many_lanes_leaves_slots_for_a_healthy_one(idle, shape):
    await idle.start_node(webhook_concurrency=40)
    stuck, healthy = await idle.receiver(), await idle.receiver()
    stuck.respond = lambda _: asyncio.Event().wait()
    job = {"target": stuck.url, "timeout": "10m"}
    if shape == "tenants":
        for n in range(60):
            await (await idle.tenant(f"t{n}")).create_many([job] * 2)
    else:
        await idle.sql(LIMITS, 200, 100)
        await idle.create_many([job | {"limitName": f"l{n}"} for n in range(200)])
    await stuck.received(10)

    await idle.create_many([{"target": healthy.url}] * 100)

    await healthy.received(100)
    assert len(stuck.requests) <= 20


async def test_many_tasks_on_one_worker_are_claimed_only_for_its_slots(tw):
    task = Task(held=True)
    await tw.executor({f"t{n}": task for n in range(100)}, concurrency=8)
    await tw.create_many([{"type": f"t{n % 100}"} for n in range(500)])

    await task.started(8)

    assert await tw.sql("SELECT count(*) FROM leases") == [(8,)]
    task.release()
    await no_fires_left(tw)


async def test_lanes_with_nothing_due_are_never_visited(tw, statements):
    await tw.sql(
        """INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
        SELECT gen_random_uuid(), at, at, 'pending', 'schedule', 0, 'acme t  l' || n
        FROM generate_series(1, 20000) n, LATERAL (SELECT now() + interval '1d' AS at) later"""
    )
    await tw.stop_nodes()
    await tw.start_node()
    await tw.executor({"t": Task()})

    await tw.finished(await tw.create(type="t"))

    assert statements["lanes of claim"] + statements["lanes of first_due"] < 100
    assert [task["name"] for task in await tw.all("/v1/tasks")] == ["t", "webhook"]


@pytest.mark.parametrize("statement", ["claim", "start", "record_successes"])
async def test_a_batch_that_times_out_is_logged_and_split(idle, monkeypatch, caplog, statement):
    monkeypatch.setitem(database._SETTINGS, "statement_timeout", "1000")
    await idle.start_node(roles="gateway")
    await idle.create_many([{"type": "t"}] * 40)
    event, table = ("DELETE", "OLD") if statement == "record_successes" else ("UPDATE", "NEW")
    async with idle.db.session() as session:
        await session.execute(
            f"""CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF current_query() LIKE '/* {statement} */%' AND (SELECT count(*) FROM rows) > 12
                THEN PERFORM pg_sleep(5); END IF;
                RETURN NULL;
            END $$;
            CREATE TRIGGER slow AFTER {event} ON fires REFERENCING {table} TABLE AS rows
            EXECUTE FUNCTION slow()"""
        )
    await idle.start_node(roles="scheduler")
    await idle.executor({"t": (task := Task(held=True))}, concurrency=40, lease=60)
    await task.started(40)
    task.release()

    await no_fires_left(idle)

    assert len(task.attempts) == 40
    assert "timed out, so the next has" in caplog.text


async def test_a_backlog_too_large_to_count_for_a_request_is_stored(tw, monkeypatch):
    monkeypatch.setattr(backlog, "QUICK", 200)
    small = await tw.tenant("small")
    await tw.put("/v1/limits/l", {"concurrency": 5})
    await tw.create_many([{"type": "t"}] * 300 + [{"type": "t", "limitName": "l"}] * 20)
    await eventually(lambda: tw.sql("SELECT FROM backlogs WHERE due = 320"))

    await small.create(type="t")

    for api, counts in ((small, (1, 1)), (tw, (320, 305))):
        task = (await api.all("/v1/tasks"))[0]
        assert (task["backlog"], task["ready"]) == counts
        assert (await api.get("/v1/stats"))["backlog"] == counts[0]
    assert (await tw.get("/v1/limits/l"))["waiting"] == 15
    await tw.executor({"t": Task()})
    await no_fires_left(tw)
    await eventually(lambda: tw.sql("SELECT WHERE NOT EXISTS (SELECT FROM backlogs)"))
    assert (await tw.get("/v1/stats"))["backlog"] == 0
