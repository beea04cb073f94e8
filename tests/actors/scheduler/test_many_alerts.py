"""The alerter's passes, one at a time: what each sees, and that its work is not per alert."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.support.installation import eventually
from tickwheel.actors.scheduler import alerter as alerter_module
from tickwheel.actors.scheduler.alerter import Alerter
from tickwheel.domain.problems import Unavailable
from tickwheel.store import alerts
from tickwheel.store.statements import Statement

MANY = """INSERT INTO alerts (tenant, name, target, kinds, labels, late_after, cooldown)
SELECT 't' || n % 1000, 'a' || n, 'http://127.0.0.1:1/', '{late}', '{}', n * interval '1s', '1h'
FROM generate_series(1, 2000) n"""
NEWS = """INSERT INTO alert_events (tenant, alert, kind, count, samples)
SELECT tenant, name, 'failed', 1, '[]' FROM alerts"""


@pytest.fixture
async def alerter(idle):
    """Beside a gateway, so nothing else moves."""
    await idle.start_node(roles="gateway")
    return Alerter(idle.db, SimpleNamespace(clock=SimpleNamespace(now=lambda: datetime.now(UTC))))


@pytest.fixture
def statements(monkeypatch):
    """The names of those that this test's own task has run."""
    names, arguments = [], Statement.arguments

    def counted(self, values):
        if asyncio.current_task().get_name() == "counted":
            names.append(self.name)
        return arguments(self, values)

    async def of(work):
        names.clear()
        await asyncio.create_task(work, name="counted")
        return names

    monkeypatch.setattr(Statement, "arguments", counted)
    return of


async def watch(api, name, late_after, **more):
    alert = {"target": "http://127.0.0.1:1/", "on": ["late"], "lateAfter": late_after}
    await api.put(f"/v1/alerts/{name}", alert | more)


async def after(tw, alerter, minutes):
    """What each alert notes once that much time has passed."""
    for table, column in (
        ("fires", "due_at"),
        ("alerts", "late_until"),
        ("late_checks", "checked_at"),
    ):
        await tw.sql(f"UPDATE {table} SET {column} = {column} - interval '{minutes} min'")
    await alerter.look()
    return dict(await tw.sql("DELETE FROM alert_events RETURNING alert, count"))


async def test_idle_alerts_take_a_fixed_number_of_statements_and_no_write(
    idle, alerter, statements
):
    await idle.sql(MANY)
    await alerter.look()
    versions = "SELECT xmin::text, xmax::text, ctid::text FROM alerts"
    before = await idle.sql(versions)

    assert len(await statements(alerter.look())) == 2
    assert len(await statements(alerter.tell())) == 1
    assert await idle.sql(versions) == before


async def test_each_alert_sees_a_fire_once_at_its_own_time(idle, alerter):
    other = await idle.tenant("other")
    await watch(idle, "soon", "5m")
    await watch(idle, "later", "15m")
    await watch(idle, "billing", "5m", labels={"team": "billing"})
    await watch(other, "other", "25m")
    await idle.create_many([{"type": "t"}, {"type": "u", "labels": {"team": "billing", "a": "b"}}])
    await other.create(type="t")

    assert await after(idle, alerter, 0) == {}
    assert await after(idle, alerter, 10) == {"soon": 2, "billing": 1}
    assert await after(idle, alerter, 10) == {"later": 2}
    await watch(idle, "new", "5m")
    assert await after(idle, alerter, 10) == {"other": 1, "new": 2}
    assert await after(idle, alerter, 10) == {}


async def test_a_changed_alert_neither_repeats_nor_misses_a_fire(idle, alerter):
    await watch(idle, "a", "5m")
    await watch(idle, "steady", "1000h")
    await idle.create(type="t")
    assert await after(idle, alerter, 10) == {"a": 1}

    await idle.create_many([{"type": "t"}] * 2)
    await watch(idle, "a", "25m")
    assert [await after(idle, alerter, 10) for _ in range(3)] == [{}, {}, {"a": 2}]

    await idle.create_many([{"type": "t"}] * 3)
    assert await after(idle, alerter, 10) == {}
    await watch(idle, "a", "5m")
    assert await after(idle, alerter, 0) == {"a": 3}

    await idle.create_many([{"type": "t"}] * 4)
    await watch(idle, "a", "5m", on=["failed"])
    assert [await after(idle, alerter, 10) for _ in range(2)] == [{}, {}]
    await watch(idle, "a", "5m")
    assert await after(idle, alerter, 0) == {"a": 4}


async def test_whatever_has_not_started_is_late_unless_it_is_paused(idle, alerter):
    await watch(idle, "a", "5m")
    await idle.create(type="t", schedule={"every": "1m"})
    await idle.create(type="t", schedule={"every": "1m"}, paused=True)
    await idle.create(type="t", paused=True)
    for change in (
        "state = 'held'",
        "state = 'leased', fence = nextval('fences'), lease = 3, lease_until = now()",
        "attempts = 1",
    ):
        job = await idle.create(type="t")
        await idle.sql(f"UPDATE fires SET {change} WHERE job_id = $1", job["jobId"])

    assert await after(idle, alerter, 10) == {"a": 3}


async def test_two_nodes_that_look_together_note_a_fire_once(idle, alerter):
    await watch(idle, "a", "5m")
    await idle.create(type="t", schedule={"runAt": "2020-01-01T00:00Z"})
    await idle.sql("UPDATE fires SET due_at = scheduled_for")

    await asyncio.gather(*(alerter.look() for _ in range(8)))

    assert await after(idle, alerter, 0) == {"a": 1}


async def test_alerts_that_fire_together_share_statements_and_a_bad_one_fails_alone(
    idle, alerter, statements
):
    await idle.sql(MANY)
    await idle.sql(NEWS)
    await idle.sql("UPDATE alerts SET target = 'mailto:ops' WHERE name = 'a7'")
    await idle.sql("UPDATE alert_events SET samples = '[1]' WHERE alert = 'a1500'")

    assert len(await statements(alerter.tell())) < 50

    assert len(await idle.sql("SELECT DISTINCT labels FROM jobs")) == 1998
    assert {name for (name,) in await idle.sql("SELECT alert FROM alert_events")} == {"a7", "a1500"}


async def test_a_look_that_times_out_gets_more_time(idle, alerter, monkeypatch, caplog):
    await watch(idle, "a", "5m")
    await idle.create(type="t")
    slow = alerts.SQL["note_late_fires"].source + ", pg_sleep(0.3)"
    monkeypatch.setitem(alerts.SQL, "note_late_fires", Statement("slow", slow))
    monkeypatch.setattr(alerter_module, "PATIENCE", 0.1)
    await alerter.look()

    with pytest.raises(Unavailable):
        await after(idle, alerter, 10)

    async def noted():
        try:
            return await after(idle, alerter, 0)
        except Unavailable:
            return None

    assert await eventually(noted) == {"a": 1}
    assert "trying longer" in caplog.text


async def test_a_batch_of_messages_that_times_out_is_split(idle, alerter):
    await idle.sql(MANY.replace("2000", "20"))
    await idle.sql(NEWS)
    await idle.sql(
        """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE query_canceled; END $$"""
    )
    await idle.sql(
        """CREATE TRIGGER stall BEFORE DELETE ON alert_events
        FOR EACH ROW WHEN (old.alert = 'a7') EXECUTE FUNCTION stall()"""
    )

    await alerter.tell()

    assert len(await idle.sql("SELECT FROM jobs")) == 19
