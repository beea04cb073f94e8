"""Both clients against a real installation."""

import dataclasses
from datetime import UTC, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import msgspec
import pytest

from tests.support.installation import FAILURE, eventually
from tickwheel import Hold, Job, PerKey, TickwheelError
from tickwheel.client import calls
from tickwheel.domain.wire import Outcome

BIG = 9_223_372_036_854_775_809


async def refusal(call):
    with pytest.raises(TickwheelError) as caught:
        await call
    return caught.value


async def test_a_job_from_creation_to_cancellation(client):
    job = await client.create(
        "generate_report", payload={"id": BIG}, cron="0 8 * * 1-5", timezone="Europe/Berlin"
    )
    assert isinstance(job, Job)
    assert job.payload == {"id": BIG}
    assert job.next_run_at.astimezone(ZoneInfo("Europe/Berlin")).hour == 8

    edited = await client.update(job, name="report", timeout=timedelta(minutes=5), cron=None)
    assert (edited.timeout, edited.schedule) == ("5m", job.schedule)
    stale = await refusal(client.pause("report", if_version=job.version))
    assert (stale.code, stale.status) == ("version_mismatch", 412)
    assert (await client.pause("report", if_version=edited.version)).status == "PAUSED"
    assert (await client.resume(job.job_id)).status == "SCHEDULED"
    assert (await client.trigger(job)).job_id == job.job_id
    assert (await client.cancel(job, abort=True)).status == "CANCELLED"
    actions = [event.action for event in await client.events(job)]
    assert actions == ["cancelled", "triggered", "resumed", "paused", "edited", "created"]
    assert (await refusal(client.get("nobody"))).code == "not_found"


async def test_times_and_durations_are_python_values(client, receiver):
    @dataclasses.dataclass
    class Order:
        number: int

    job = await client.create(
        target=receiver.url,
        payload=Order(BIG),
        delay=timedelta(milliseconds=50),
        backoff={"initial": timedelta(seconds=2)},
    )
    assert (job.schedule.delay, job.backoff.initial) == ("50ms", "2s")
    assert (await receiver.received())[0].body == b'{"number":%d}' % BIG

    tokyo, wall = ZoneInfo("Asia/Tokyo"), datetime.fromisoformat("2040-03-01T09:00")
    midnight = datetime(2040, 3, 1, tzinfo=UTC)
    assert (await client.create("t", run_at=wall.replace(tzinfo=tokyo))).next_run_at == midnight
    assert (await client.create("t", run_at=wall, timezone=tokyo)).next_run_at == midnight
    assert "no UTC offset" in (await refusal(client.create("t", run_at=wall))).detail
    assert "negative" in (await refusal(client.create("t", delay=timedelta(seconds=-1)))).detail
    times = await client.preview(every=timedelta(hours=2), after=midnight, limit=2)
    assert times == [midnight + timedelta(hours=2), midnight + timedelta(hours=4)]


async def test_lists_fetch_every_page_or_stop_at_the_limit(client, monkeypatch):
    monkeypatch.setattr(calls, "PAGE_SIZE", 3)
    made = await client.create_many(
        {"type": "t", "delay": "1h", "labels": {"odd": f"{n % 2} &+"}} for n in range(10)
    )
    assert {job.job_id for job in await client.jobs()} == {job.job_id for job in made}
    assert len(await client.jobs(limit=7)) == 7
    assert len(await client.jobs(labels={"odd": "1 &+"}, start_time=made[0].created_at)) == 5
    assert (await refusal(client.cancel_many({}))).code == "invalid"
    assert (await client.cancel_many({"odd": "1 &+"})).count == 5
    assert len(await client.jobs(status="SCHEDULED")) == 5


async def test_put_and_a_given_key_make_one_job(client):
    first = await client.put("nightly", "t", cron="@daily")
    (again,) = await client.put_many([{"name": "nightly", "type": "t", "schedule": first.schedule}])
    assert (again.job_id, again.version) == (first.job_id, first.version)
    made = [await client.create("t", idempotency_key="order-7") for _ in range(2)]
    assert made[0].job_id == made[1].job_id
    end = datetime(2020, 1, 4, tzinfo=UTC)
    assert (await client.backfill(first, end - timedelta(days=3), end, dry_run=True)).count == 3


async def test_a_dead_letter_is_replayed_and_its_result_read(tw, client):
    outcomes = [FAILURE, Outcome("SUCCEEDED", result=f'{{"id": {BIG}}}')]

    async def flaky(attempt):
        return outcomes.pop(0)

    await tw.executor({"flaky": flaky})
    job = await client.create("flaky", max_retries=0)
    (letter,) = await eventually(lambda: client.dead_letters(job))
    for nothing in ({}, {"labels": {}}, {"type": ""}):
        assert (await refusal(client.replay(**nothing))).code == "invalid"
    assert (await client.replay(error_code="broken", dry_run=True)).count == 1
    assert (await client.replay([letter.fire_id])).count == 1
    (run,) = await eventually(lambda: client.runs(job, status="SUCCEEDED"))
    assert run.result == (await client.get(job)).last_run.result == {"id": BIG}
    assert len(await client.runs(type="flaky")) == 2
    assert "flaky" in [task.name for task in await client.tasks()]
    assert (await client.stats(timedelta(minutes=5))).window == "5m"


async def test_limits_and_alerts(client, receiver):
    limit = await client.put_limit("mail", rate=5, per=timedelta(minutes=1))
    assert [limit] == [await client.get_limit("mail")] == await client.limits()
    alert = await client.put_alert("pager", receiver.url, on=["late"], late_after=90)
    assert [alert] == [await client.get_alert("pager")] == await client.alerts()
    assert (limit.per, alert.late_after) == ("1m", "1m30s")
    assert await client.delete_limit("mail") is await client.delete_alert("pager") is None
    assert await client.limits() == await client.alerts() == []


async def test_payloads_that_python_would_change_can_be_kept_as_text(tw, client, connect):
    text = b'[0.10000000000000000001, 1e999, "\\u0000"]'
    job = await client.create("t", payload=msgspec.Raw(text))
    assert job.payload == [0.1, float("inf"), "\0"]
    assert bytes((await connect(tw.url, tw.key, raw_json=True).get(job)).payload) == text
    await client.create("t", payload=msgspec.Raw(b"7" * 5000))
    assert bytes((await client.jobs())[0].payload) == b"7" * 5000


async def test_keyed_limits_and_holds(client):
    limit = await client.put_limit("mail", per_key={"rate": 5, "per": timedelta(minutes=1)})
    assert limit.per_key == PerKey(concurrency=None, rate=5, per="1m")
    assert await client.put_limit("mail", per_key=limit.per_key) == limit
    for key in (42, uuid4()):
        assert (await client.create("t", limit_name="mail", limit_key=key)).limit_key == str(key)

    hold = await client.put_hold("*")
    assert isinstance(hold, Hold)
    assert await client.holds() == [hold]
    await client.delete_hold("*")
    assert await client.holds() == []
    with pytest.raises(TickwheelError, match="`task`"):
        await client.delete_hold("../limits/mail")
