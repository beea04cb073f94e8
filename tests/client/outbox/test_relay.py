"""What becomes of the outbox's rows."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from opentelemetry import trace
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from tests.support.installation import eventually
from tickwheel import Client, TickwheelError, Worker, create_outbox
from tickwheel.client.outbox import delivery, entries, table
from tickwheel.domain.problems import Invalid
from tickwheel.domain.schedule import Schedule
from tickwheel.domain.timing.calendars import preview
from tickwheel.store.access import tenants

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
# It is not configured, so its rows stay for a relay.
note = Worker(client=Client("not a URL")).task("note")(lambda payload=None: None)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(table, "HEAD_START", 0.0)
    monkeypatch.setattr(delivery, "SOON", 0.2)
    monkeypatch.setattr("tickwheel.client.outbox.relay.POLL_SECONDS", 0.1)


@pytest.fixture
def engine(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    create_outbox(engine)
    return engine


def relay(tw, outbox, key=None):
    client = Client(tw.url, key or tw.key)
    worker = Worker(tw.nats_url, namespace=tw.namespace, client=client, outbox=outbox)
    worker.task("other")(lambda: None)
    return worker


def sql(engine, statement):
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def errors(engine, where="true"):
    rows = sql(engine, f"SELECT error FROM tickwheel_outbox WHERE {where} ORDER BY id")
    return [error and error.partition(":")[0] for (error,) in rows]


async def drain(tw, engine):
    async with relay(tw, engine), relay(tw, engine):
        await eventually(lambda: not errors(engine, "due_at IS NOT NULL"))
    return (await tw.all("/v1/jobs"))[::-1]


async def test_a_refused_row_is_kept_and_reported_and_can_be_retried(tw, engine, caplog):
    with Session(engine) as tx, tx.begin():
        note.enqueue(1, name="same", tx=tx)
        note.enqueue(2, name="same", tx=tx)
        note.enqueue_many([3, 4], limit_name="later", tx=tx)
        note.enqueue(5, after="gone", tx=tx)
        note.enqueue(6, idempotency_key="key", tx=tx)
        note.enqueue(7, idempotency_key="key", tx=tx)

    assert sorted(job["payload"] for job in await drain(tw, engine)) == [1, 6]
    codes = ["name_taken", "unknown_limit", "unknown_job", "idempotency_key_reused"]
    assert errors(engine) == codes
    logged = "".join(r.getMessage() for r in caplog.records if r.levelname == "ERROR")
    assert all(code in logged for code in codes)

    await tw.put("/v1/limits/later", {"concurrency": 1})
    sql(engine, "UPDATE tickwheel_outbox SET due_at = created_at WHERE due_at IS NULL")
    assert sorted(job["payload"] for job in await drain(tw, engine)) == [1, 3, 4, 6]


@on_sqlite
async def test_a_wrong_key_and_a_quota_only_delay_rows(tw, engine):
    await tenants.update_tenant(tw.db, "acme", max_active_jobs=2)
    with Session(engine) as tx, tx.begin():
        note.enqueue_many([1, 2, 3], tx=tx)
        note.enqueue(4, tx=tx)

    async with relay(tw, engine, "wrong"):
        await eventually(lambda: "unauthorized" in errors(engine))
    async with relay(tw, engine):
        await eventually(lambda: errors(engine) == ["job_quota"])
        await tenants.update_tenant(tw.db, "acme", max_active_jobs=None)
        await eventually(lambda: not errors(engine))
    assert len(await tw.all("/v1/jobs")) == 4


@on_sqlite
async def test_rows_that_were_sent_and_not_deleted_give_no_second_job(tw, engine):
    with Session(engine) as tx, tx.begin():
        note.enqueue(1, name="named", delay="1h", tx=tx)
        note.enqueue_many(range(1001), delay="1h", tx=tx)
    sql(engine, "CREATE TABLE copied AS SELECT * FROM tickwheel_outbox")
    assert len(await drain(tw, engine)) == 1002

    sql(engine, "INSERT INTO tickwheel_outbox SELECT * FROM copied")
    assert len(await drain(tw, engine)) == 1002
    assert errors(engine) == []


async def test_a_follower_waits_for_its_row_on_whatever_page(tw, engine, monkeypatch):
    monkeypatch.setattr(table, "PAGE_ROWS", 8)
    # An earlier job of the name must not be taken for the one that is meant.
    await tw.delete(f"/v1/jobs/{(await tw.create(type='note', name='step-0'))['jobId']}")
    with Session(engine) as tx, tx.begin():
        for n in range(12):
            note.enqueue(n, name=f"step-{n}", after=f"step-{n - 1}" if n else None, tx=tx)
    later = datetime.now(UTC) + timedelta(seconds=1)
    sql(engine, f"UPDATE tickwheel_outbox SET due_at = '{later}' WHERE name = 'step-0'")

    _, *jobs = await drain(tw, engine)
    assert [job["payload"] for job in jobs] == list(range(12))
    assert [job["after"]["jobs"] for job in jobs[1:]] == [[job["jobId"]] for job in jobs[:-1]]


@on_sqlite
async def test_a_job_has_the_time_and_the_trace_of_its_call(tw, engine):
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, False, trace.TraceFlags(1)))
    tx = scoped_session(sessionmaker(engine))
    before = datetime.now(UTC)
    with trace.use_span(span):
        note.enqueue(delay="1h", idempotency_key="once", tx=tx)
        note.enqueue(delay="1h", idempotency_key="once", tx=tx)
        note.enqueue_many([1], every="1h", tx=tx)
    after = datetime.now(UTC) + timedelta(milliseconds=1)
    tx.commit()

    times = [datetime.fromisoformat(job["nextRunAt"]) for job in await drain(tw, engine)]
    assert [before <= time - timedelta(hours=1) <= after for time in times] == [True, True]
    assert errors(engine) == []
    parents = await tw.sql("SELECT traceparent FROM jobs")
    assert {int(parent.split("-")[1], 16) for (parent,) in parents} == {0xABC}


@pytest.mark.parametrize("every", ["90m", "1d", "1mo", "1y"])
@pytest.mark.parametrize("day", ["2027-01-31", "2027-03-27", "2028-02-29"])
def test_a_start_that_is_fixed_moves_no_occurrence(every, day):
    now = datetime.fromisoformat(f"{day}T01:30:00.123456Z")
    schedule = Schedule(every=every, timezone="Europe/Berlin")

    started = entries._started(schedule, now)
    assert preview(started, now + timedelta(seconds=1), 50) == preview(schedule, now, 50)


@on_sqlite
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda tx: note.enqueue(delay="soon", tx=tx), TickwheelError, "delay"),
        (lambda tx: note.enqueue(priority=101, tx=tx), TickwheelError, "priority"),
        (lambda tx: note.enqueue(name="a\0", tx=tx), TickwheelError, "name"),
        (lambda tx: note.enqueue("\ud800", tx=tx), TickwheelError, "Unicode"),
        (lambda tx: note.enqueue(idempotency_key="k" * 256, tx=tx), TickwheelError, "255"),
        (
            lambda tx: note.enqueue(cron="@daily", end_at="2020-01-01T00:00:00Z", tx=tx),
            TickwheelError,
            "no occurrence",
        ),
        (
            lambda tx: note.enqueue_many([*range(1000), "x" * 300_000], tx=tx),
            TickwheelError,
            "payload",
        ),
        (lambda tx: note.enqueue(dealy="1m", tx=tx), TypeError, "did you mean 'delay'"),
        (lambda tx: note.enqueue_many([1], name="one", tx=tx), TypeError, "one job"),
        (lambda tx: note.put("name", tx=tx), TypeError, "takes no `tx`"),
        (lambda tx: note.enqueue(tx=tx.connection()), TypeError, "not Connection"),
        (lambda tx: note.enqueue(tx=Session()), TypeError, "needs a `bind`"),
    ],
)
def test_a_bad_request_raises_before_anything_is_written(engine, call, error, words):
    with Session(engine) as tx, tx.begin(), pytest.raises(error, match=words):
        call(tx)
    assert errors(engine) == []


async def test_a_session_within_an_outer_transaction_sends_nothing(tw, engine):
    live = Worker(client=Client(tw.url, tw.key)).task("note")(lambda payload: None)
    with engine.connect() as connection:
        connection.begin()
        with Session(connection) as tx, tx.begin():
            live.enqueue("no", tx=tx)
    with Session(engine) as tx, tx.begin():
        live.enqueue("yes", tx=tx)

    await eventually(lambda: not errors(engine))
    assert [job["payload"] for job in await tw.all("/v1/jobs")] == ["yes"]


async def test_ten_workers_make_the_table_at_once(tw, url, caplog):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    workers = [relay(tw, engine) for _ in range(10)]
    await asyncio.gather(*(worker.__aenter__() for worker in workers))
    try:
        assert errors(engine) == []
    finally:
        await asyncio.gather(*(worker.__aexit__() for worker in workers))
    assert [r for r in caplog.records if r.name == "tickwheel.outbox"] == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
async def test_a_relay_outlives_its_database(tw, url, caplog):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    await tw.sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
    async with relay(tw, engine):
        assert "not currently accepting connections" in caplog.text
        await tw.sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS true")
        await eventually(lambda: sa.inspect(engine).has_table(table.NAME))
        await tw.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1",
            url.database,
        )
        with Session(engine) as tx, tx.begin():
            note.enqueue(tx=tx)
        await eventually(lambda: tw.all("/v1/jobs"))


@pytest.mark.parametrize(
    ("outbox", "words"),
    [
        (sa.create_engine("sqlite:///unused.db"), "needs an API key .* set TICKWHEEL_API_KEY"),
        (sa.create_engine("sqlite://"), "in memory"),
        ([Session()], "not Session"),
        ("postgresql://shop:secret@db/shop", "^(?!.*secret).*create_engine"),
    ],
)
async def test_a_worker_that_cannot_relay_does_not_start(outbox, words, monkeypatch):
    monkeypatch.delenv("TICKWHEEL_API_KEY", raising=False)
    worker = Worker("nats://127.0.0.1:9", client=Client("http://127.0.0.1:9"), outbox=outbox)
    worker.task("other")(lambda: None)
    with pytest.raises(Invalid, match=words):
        await worker.__aenter__()
