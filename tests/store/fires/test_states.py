"""The table of transitions in docs/architecture.md, and the constraints on each state."""

import re
from datetime import UTC, datetime
from itertools import product

import asyncpg
import pytest

from tests.support.installation import FAILURE, SUCCESS
from tests.support.processes import CHECKOUT
from tests.support.tasks import time_of
from tickwheel.domain.ids import BUCKETS
from tickwheel.domain.wire import Claim, Release, Report, Start
from tickwheel.store.fires.claim import claim
from tickwheel.store.fires.finish import finish
from tickwheel.store.fires.recover import skip_expired
from tickwheel.store.fires.settle import settle_early, settle_lanes
from tickwheel.store.fires.start import release, start

LANE, ALL, TOKEN = "acme t  ", range(BUCKETS), 7
SINCE = {LANE: datetime(2000, 1, 1, tzinfo=UTC)}
YEARLY, LATER = {"schedule": {"cron": "@yearly"}}, {"schedule": {"delay": "1d"}}

WATCH = r"""
CREATE TABLE seen (was text, now text, statement text);
CREATE FUNCTION state_of(f fires) RETURNS text RETURN CASE
    WHEN f.state IS NULL THEN 'none' WHEN f.started_at IS NOT NULL THEN 'running'
    WHEN f.state = 'leased' THEN 'claimed' ELSE f.state::text END;
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen VALUES (state_of(OLD), state_of(NEW), substring(current_query(), '\w+'));
    RETURN NULL;
END $$;
CREATE TRIGGER watch AFTER INSERT OR UPDATE OR DELETE ON fires FOR EACH ROW EXECUTE FUNCTION watch()
"""


def documented():
    page = (CHECKOUT / "docs/architecture.md").read_text()
    table = page.partition("| From | To | Who, and when | Statement |\n")[2].partition("\n\n")[0]
    for row in table.splitlines()[1:]:
        _, was, now, _, statement, _ = (re.findall("`(\\w+)`", cell) for cell in row.split("|"))
        yield from product(was, now, statement)


class Scheduler:
    """Takes the steps of the owner and the ledger one at a time."""

    def __init__(self, db):
        self.db = db

    async def step(self, function, *arguments):
        async with self.db.transaction() as session:
            return await function(session, *arguments)

    async def claim(self):
        (c,) = await self.step(claim, {LANE: 10}, SINCE)
        return Claim(c.job_id, c.scheduled_for, c.fence)

    async def start(self):
        claimed = await self.claim()
        assert await start(self.db, [Start("w", TOKEN, 60, [claimed])]) == [{}]
        return claimed

    async def finish(self, c, outcome):
        assert await self.step(finish, [Report(c.job_id, c.scheduled_for, c.fence, outcome)])


@pytest.fixture
async def gateway(idle):
    await idle.start_node(roles="gateway")
    return idle


async def make_due(tw):
    await tw.sql("UPDATE fires SET scheduled_for = now() - interval '1s', due_at = '2020-01-01'")


async def test_the_statements_make_exactly_the_documented_transitions(gateway):
    tw, scheduler = gateway, Scheduler(gateway.db)
    async with tw.db.session() as session:
        await session.execute(WATCH)

    for kind, paused, due in product((YEARLY, LATER), (False, True), (False, True)):
        await tw.create(type="t", name="j", paused=paused, **kind)
        await tw.patch("/v1/jobs/j", {"paused": not paused})
        await tw.patch("/v1/jobs/j", {"paused": paused})
        if due:
            await make_due(tw)
        await tw.delete("/v1/jobs/j")

    await tw.create(type="t", name="j", **LATER)
    await make_due(tw)
    await scheduler.step(release, Release(TOKEN, [await scheduler.claim()]))
    await scheduler.step(release, Release(TOKEN, [await scheduler.start()]))
    await scheduler.claim()
    await tw.put("/v1/holds/t", {})
    await tw.delete("/v1/holds/t")
    await scheduler.claim()
    await tw.patch("/v1/jobs/j", {"payload": 1})
    await scheduler.finish(await scheduler.start(), FAILURE)
    await make_due(tw)
    running = await scheduler.start()
    await tw.post("/v1/jobs/j/pause")
    await scheduler.finish(running, FAILURE)
    await tw.patch("/v1/jobs/j", {"paused": False, "maxRetries": 0})
    await make_due(tw)
    await scheduler.finish(await scheduler.start(), FAILURE)

    at = time_of((await tw.create(type="t", name="j", **YEARLY))["nextRunAt"])
    await scheduler.step(settle_early, at, ALL, ("", 0), 10)
    await tw.patch("/v1/jobs/j", {"payload": 1})
    await make_due(tw)
    await scheduler.step(settle_lanes, {LANE: 10}, SINCE, ALL)
    await scheduler.finish(await scheduler.start(), SUCCESS)
    await tw.create(type="t", deadline="1s", schedule={"runAt": "2020-01-01T00:00:00Z"})
    assert await scheduler.step(skip_expired, ALL, 10) == 1

    for overlap in ("allow", "queue"):
        await tw.create(type="t", name="e", overlap=overlap)
        await scheduler.start()
        for _ in range(3):
            await tw.post("/v1/jobs/e/trigger")
        await tw.delete("/v1/jobs/e", erase="true")

    seen = await tw.sql("SELECT DISTINCT * FROM seen WHERE was <> now")
    assert set(map(tuple, seen)) == set(documented())


LEASE = "state = 'leased', fence = 1, lease = 1, lease_until = now()"
GRANT = "started_at = now(), token = 1, worker_id = 'w'"


@pytest.mark.parametrize(
    ("change", "constraint"),
    [
        ("state = 'leased'", "leased_exactly_when_fenced"),
        ("fence = 1, lease = 1, lease_until = now()", "leased_exactly_when_fenced"),
        ("state = 'leased', fence = 1", "lease_has_an_end"),
        (f"{GRANT}, attempts = 1", "running_is_a_leased_attempt"),
        (f"{LEASE}, {GRANT}", "running_is_a_leased_attempt"),
        (f"{LEASE}, started_at = now(), attempts = 1", "running_exactly_when_granted"),
        ("token = 1", "running_exactly_when_granted"),
        ("state = 'head', attempts = 1", "head_is_an_untried_occurrence"),
        ("state = 'paused_head', origin = 'replay'", "head_is_an_untried_occurrence"),
        ("remaining = 3", "head_is_an_untried_occurrence"),
        ("losses = 1", "losses_are_attempts"),
        ("ignores_pause = true", "only_a_trigger_ignores_a_pause"),
    ],
)
async def test_postgres_refuses_a_fire_that_cannot_be(idle, change, constraint):
    await idle.sql(
        """INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
        VALUES (gen_random_uuid(), now(), now(), 'pending', 'schedule', 0, $1)""",
        LANE,
    )
    with pytest.raises(asyncpg.CheckViolationError, match=constraint):
        await idle.sql(f"UPDATE fires SET {change}")
