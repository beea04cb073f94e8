"""Alerts, from what happens to a job to the signed message."""

import json

from standardwebhooks import Webhook

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import QUICK, Task, no_fires_left, runs_reach
from tickwheel.domain.wire import Outcome

YEARLY = {"cron": "@yearly"}


def told(receiver):
    """Each group of each message, as its kind and count."""
    bodies = {request.headers["webhook-id"]: request.body for request in receiver.requests}
    events = [event for body in bodies.values() for event in json.loads(body)["events"]]
    return [(event["kind"], event["count"]) for event in events]


async def test_a_job_that_fails_for_good_and_recovers_is_told_once_each(tw, receiver):
    shout = Outcome("FAILED", error="Traceback\nValueError: <!channel>")
    await tw.executor({"t": (task := Task(shout))})
    await tw.put("/v1/alerts/ops", {"target": receiver.url, "cooldown": "1s"})
    job = await tw.create(name="sync", type="t", schedule=YEARLY, maxRetries=2, backoff=QUICK)

    await tw.post("/v1/jobs/sync/trigger")
    (request,) = await receiver.received()
    task.outcome = SUCCESS
    for count in (4, 5):
        await tw.post("/v1/jobs/sync/trigger")
        await runs_reach(tw, job, count)
    await receiver.received(2)

    message = Webhook(tw.secret).verify(request.body, dict(request.headers))
    assert message["text"].splitlines() == [
        "Tickwheel alert ops (acme)",
        "1 fire failed for good:",
        "• sync (t): ValueError: &lt;!channel&gt;",
    ]
    assert told(receiver) == [("failed", 1), ("recovered", 1)]
    assert await tw.sql("SELECT FROM alert_events") == []


async def test_late_tells_once_of_a_job_that_did_not_start_at_all(tw, receiver):
    await tw.start_node()
    alert = {"target": receiver.url, "on": ["late"], "lateAfter": "1s", "cooldown": "1s"}
    await tw.put("/v1/alerts/ops", alert)
    await tw.create(name="paused", type="nobody", paused=True)
    await tw.create(name="first", type="nobody")
    await receiver.received()

    await tw.create(name="second", type="nobody")

    first, second = [json.loads(request.body) for request in await receiver.received(2)]
    assert [job["name"] for job in first["events"][0]["jobs"]] == ["first"]
    assert [job["name"] for job in second["events"][0]["jobs"]] == ["second"]


async def test_an_alert_hears_only_its_kinds_its_labels_and_its_tenant(tw, receiver):
    await tw.executor({"t": Task(FAILURE)})
    billing = {"team": "billing"}
    await tw.put("/v1/alerts/a", {"target": receiver.url, "on": ["skipped"], "labels": billing})
    stale = {"type": "t", "deadline": "1s", "schedule": {"runAt": "2020-01-01T00:00Z"}}
    await (await tw.tenant("other")).create(labels=billing, **stale)
    await tw.create_many([stale, {"type": "t", "maxRetries": 0, "labels": billing}])
    await no_fires_left(tw)

    await tw.create(labels=billing, **stale)

    await receiver.received()
    assert told(receiver) == [("skipped", 1)]


async def test_twenty_thousand_failures_make_a_few_messages_that_count_them_all(tw, receiver):
    await tw.executor({"t": Task(FAILURE)}, concurrency=500, lease=60)
    alert = {"target": receiver.url, "on": ["failed"]}
    await tw.put("/v1/alerts/ops", alert)

    await tw.create_many([{"type": "t", "maxRetries": 0}] * 20_000)
    await no_fires_left(tw, 120)
    await tw.put("/v1/alerts/ops", alert | {"cooldown": "1s"})

    await eventually(lambda: sum(count for _, count in told(receiver)) == 20_000)
    assert len(told(receiver)) <= 2
    assert all(len(request.body) < 4000 for request in receiver.requests)


async def test_a_failing_alert_raises_no_alert(tw, receiver):
    await tw.executor({"t": Task(FAILURE)})
    receiver.respond = lambda request: 410
    await tw.put("/v1/alerts/ops", {"target": receiver.url, "cooldown": "1s"})

    await tw.create(type="t", maxRetries=0)

    await eventually(lambda: tw.all("/v1/dead-letters", label="tickwheel.alert:ops"))
    assert await tw.sql("SELECT FROM alert_events") == []
    assert len(await tw.all("/v1/jobs")) == 2


async def test_what_happened_in_a_cooldown_survives_a_restart(tw, receiver):
    await tw.executor({"t": Task(FAILURE)})
    await tw.put("/v1/alerts/ops", {"target": receiver.url, "cooldown": "1h"})
    await tw.create(type="t", maxRetries=0)
    await receiver.received()
    await tw.create_many([{"type": "t", "maxRetries": 0}] * 2)
    await no_fires_left(tw)

    await tw.nodes[0].kill()
    await tw.sql("UPDATE alerts SET quiet_until = now()")
    await tw.start_node()

    await receiver.received(2)
    assert told(receiver) == [("failed", 1), ("failed", 2)]
