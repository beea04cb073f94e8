"""From a released node to today's, which cannot share a schema: nothing is lost in the pause."""

import asyncio
import signal
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest

from tests.release.copies import kill, printed, settings_of
from tests.support.installation import Api, eventually
from tests.support.tasks import no_fires_left

SHAPE = """
SELECT c.relname, a.attname FROM pg_class c LEFT JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace = current_schema()::regnamespace ORDER BY 1, 2"""


async def version(tw):
    return (await tw.sql("SELECT max(number) FROM migrations"))[0][0]


async def keep_creating(api, receiver, created, enough):
    """As a client does: it repeats a request, under its key, until some node answers."""
    while not enough.is_set():
        kinds = [{"type": "count"}, {"target": receiver.url}]
        jobs = [kind | {"schedule": {"delay": f"{n * 400}ms"}} for kind in kinds for n in range(5)]
        key = {"Idempotency-Key": str(len(created))}
        with suppress(aiohttp.ClientError):
            reply = await api.request("POST", "/v1/jobs/batch", {"jobs": jobs}, headers=key)
            assert reply.status in (201, 503), reply.body
            created += reply.json.get("items", [])
        await asyncio.sleep(0.1)


@pytest.mark.timeout(300)
async def test_no_attempt_is_lost_or_repeated_under_load(released, today, blank, receiver):
    env = settings_of(blank)
    old = await released.start_first_node(blank)
    worker = await released.start_worker(env | {"TICKWHEEL_WORKER_LEASE": "6s"})
    ((old_id,),) = await blank.sql("SELECT id FROM nodes")
    may_answer = asyncio.Event()

    async def respond(request):
        await (may_answer.wait() if request.path == "/slow" else asyncio.sleep(0.2))
        return 200

    receiver.respond = respond
    created, enough = [], asyncio.Event()
    load = asyncio.create_task(keep_creating(blank, receiver, created, enough))
    ticking = await blank.create(type="echo", schedule={"every": "1s", "count": 20}, catchUp="all")

    new = today.start("serve", "--port", "0", env=env)
    await printed(new, f"waiting: .* stop {old_id}")
    for code, _, complaint in await today.try_commands("migrate", "keys list", env=env):
        assert (code, f"stop {old_id}" in complaint) == (1, True), complaint
    long = [
        await blank.create(type="count", payload="in the pause", timeout="5m"),
        await blank.create(type="count", payload="afterwards", timeout="5m"),
        await blank.create(target=f"{receiver.url}/slow", timeout="5m"),
    ]
    for job in long:
        await blank.until(job, status="RUNNING")

    # A node that drains is still waited for, and keeps its lease.
    old.process.send_signal(signal.SIGTERM)
    await printed(old, "stopping")
    ((signalled,),) = await blank.sql("SELECT now()")
    beats = "SELECT FROM nodes WHERE lease_until > $1::timestamptz + interval '9s'"
    await eventually(lambda: blank.sql(beats, signalled))
    assert await version(blank) == 1

    # The pause lasts until the leases of the running tasks have run out.
    async with blank.db.transaction(120) as session:
        await session.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        await session.execute("SET LOCAL lock_timeout = 0")
        await session.execute("SELECT pg_advisory_xact_lock(hashtext($1))", blank.namespace)
        may_answer.set()
        assert await asyncio.to_thread(old.wait) == 0
        (released.home / "in the pause").touch()
        lapsed = "SELECT FROM fires WHERE job_id = $1 AND lease_until < now() - interval '1s'"
        await eventually(lambda: blank.sql(lapsed, long[1]["jobId"]))

    blank.url = (await printed(new, r"is ready at (\S+)"))[1]
    await eventually(lambda: renewed(blank, long[1]))
    (released.home / "afterwards").touch()
    so_far = len(created)
    await eventually(lambda: len(created) > so_far + 50)
    enough.set()
    await load
    await no_fires_left(blank, 60)

    jobs = created + long
    runs = await blank.all("/v1/runs")
    assert {(run["status"], run["attempt"]) for run in runs} == {("SUCCEEDED", 1)}
    once = Counter(job["jobId"] for job in jobs)
    assert Counter(run["jobId"] for run in runs) == once + Counter({ticking["jobId"]: 20})
    tasks = [job["jobId"] for job in jobs if job["type"] == "count"]
    assert sorted((released.home / "attempts").read_text().split()) == sorted(tasks)
    sent = [request.headers["webhook-id"] for request in receiver.requests]
    assert len(sent) == len(set(sent)) == len(jobs) - len(tasks)
    assert worker.process.poll() is None
    assert "Traceback" not in old.output + new.output


async def renewed(tw, job):
    return await tw.sql("SELECT FROM fires WHERE job_id = $1 AND lease_until > now()", job["jobId"])


@pytest.mark.timeout(200)
async def test_a_frozen_node_that_wakes_changes_nothing_and_ends(released, blank, receiver):
    old = await released.start_first_node(blank)
    await released.start_worker(settings_of(blank))
    stale = Api(blank.http, blank.url, blank.key)
    await blank.until(await blank.create(type="echo"), status="SUCCEEDED")
    old.process.send_signal(signal.SIGSTOP)

    # With no other scheduler, whatever happens to these is the old node's doing.
    await blank.start_node(roles="gateway")
    waiting = await blank.create_many(
        [{"type": "echo"}, {"target": receiver.url}, {"type": "echo", "schedule": {"every": "1s"}}]
    )
    rows = "SELECT j::text, f::text FROM jobs j LEFT JOIN fires f ON job_id = id ORDER BY id"
    before = await blank.sql(rows)
    old.process.send_signal(signal.SIGCONT)

    created = await stale.request("POST", "/v1/jobs", {"type": "echo"})
    edited = await stale.request("PATCH", f"/v1/jobs/{waiting[0]['jobId']}", {"payload": 1})
    assert (created.status, edited.status) == (503, 503)
    assert await asyncio.to_thread(old.wait) == 1
    assert await blank.sql(rows) == before
    assert len(await blank.sql("TABLE nodes")) == 1

    await blank.start_node()
    for job in waiting[:2]:
        await blank.until(job, status="SUCCEEDED")
    assert len(receiver.requests) == 1


async def test_a_migration_that_is_killed_leaves_all_as_it_was(released, today, blank):
    old = await released.start_first_node(blank, roles="gateway")
    job = await blank.create(type="echo", payload="x" * 10_000)
    assert await asyncio.to_thread(old.stop) == 0
    # The last step of migration 4 stalls the first time, as if its tables were huge.
    for statement in (
        "CREATE SEQUENCE tries",
        """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('tries') = 1 THEN PERFORM pg_sleep(600); END IF; RETURN new; END $$""",
        """CREATE TRIGGER stall BEFORE INSERT ON migrations
        FOR EACH ROW WHEN (new.number = 4) EXECUTE FUNCTION stall()""",
    ):
        await blank.sql(statement)

    async def state():
        everything = (SHAPE, "SELECT jobs::text FROM jobs", "SELECT fires::text FROM fires")
        return [await blank.sql(statement) for statement in everything]

    before = await state()
    doomed = today.start("migrate", env=settings_of(blank))
    await eventually(lambda: blank.sql("SELECT FROM tries WHERE is_called"), 90)
    kill(doomed)

    # This would wait for the locks of the dead command's backend, if that went on.
    assert await asyncio.wait_for(state(), 30) == before
    assert await version(blank) == 1
    await blank.start_node(roles="gateway")
    assert (await blank.job(job))["payload"] == job["payload"]
