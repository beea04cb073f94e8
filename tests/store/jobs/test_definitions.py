"""Rows that another release wrote: the unknown is ignored, and the unreadable is left as it is."""

import json
import re

import pytest

from tests.support.installation import eventually
from tests.support.tasks import Task, runs_reach

HOURLY = {"cron": "0 * * * *", "timezone": "Europe/Rome"}
DUE = "UPDATE fires SET scheduled_for = now(), due_at = now() WHERE state = 'head'"

SPOILT = {
    "an unknown zone": ("schedule = replace(schedule, 'Rome', 'Atlantis')", "schedule"),
    "an unknown cron syntax": ("""schedule = '{"cron": "@fortnightly"}'""", "schedule"),
    "an unknown kind of schedule": ("""schedule = '{"rrule": "FREQ=DAILY"}'""", "schedule"),
    "a value of another type": ("""schedule = '{"cron": ["0 * * * *"]}'""", "schedule"),
    "no JSON": ("schedule = '{'", "schedule"),
    "an unknown catchUp": ("catch_up = 'some'", "catchUp"),
    "headers of another shape": ("""headers = '[["a", "b"]]'""", "headers"),
    "a payload that is no JSON": (r"payload = '\x1f8b08'", "payload"),
    "a payload that is no UTF-8": (r"payload = '\x22ff22'", "payload"),
}


async def row_of(tw, name):
    return dict((await tw.sql("SELECT * FROM jobs WHERE name = $1", name))[0])


async def test_an_unknown_schedule_key_is_ignored_and_outlives_edits(tw):
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", name="later", schedule=HOURLY)
    stored = json.dumps(HOURLY | {"holidays": ["IT"]})
    await tw.sql("UPDATE jobs SET schedule = $1", stored)
    await tw.sql(DUE)

    assert (await runs_reach(tw, job, 1))[0]["status"] == "SUCCEEDED"
    await tw.post("/v1/jobs/later/pause")
    await tw.patch("/v1/jobs/later", {"paused": False, "labels": {"a": "b"}})

    (shown,) = await tw.all("/v1/jobs")
    assert (shown["status"], shown["schedule"], shown["warnings"]) == ("SCHEDULED", HOURLY, [])
    assert (await row_of(tw, "later"))["schedule"] == stored


@pytest.mark.parametrize(("spoil", "field"), SPOILT.values(), ids=SPOILT)
async def test_an_unreadable_job_is_left_reported_and_can_be_replaced(
    tw, receiver, caplog, spoil, field
):
    wanted = {"target": receiver.url, "schedule": HOURLY}
    alerts = await tw.receiver()
    await tw.put("/v1/alerts/ops", {"target": alerts.url, "lateAfter": "1h"})
    bad, good = await tw.create_many([wanted | {"name": "bad"}, wanted | {"name": "good"}])
    await tw.sql(f"UPDATE jobs SET {spoil} WHERE name = 'bad'")
    before = await row_of(tw, "bad")
    await tw.sql(DUE)

    assert (await runs_reach(tw, good, 1))[0]["status"] == "SUCCEEDED"
    await eventually(lambda: bad["jobId"] in caplog.text)
    assert "cannot be read" in json.loads((await alerts.received())[0].body)["text"]

    metrics = (await tw.request("GET", "/metrics")).body.decode()
    assert re.search('tickwheel_unreadable_total{kind="webhook"} [1-9]', metrics)
    assert await row_of(tw, "bad") == before
    assert await tw.runs(bad) == []
    page = {job["name"]: job for job in await tw.all("/v1/jobs")}
    assert (page["good"]["unreadable"], page["bad"]["unreadable"]) == ([], [field])
    assert f"the stored `{field}` cannot be read" in page["bad"]["warnings"][0]

    assert (await tw.post("/v1/jobs/bad/pause"))["unreadable"] == [field]
    resumed = await tw.request("POST", "/v1/jobs/bad/resume")
    assert resumed.status == (409 if field == "schedule" else 200)
    unchanged = ("schedule", "catch_up", "headers", "payload")
    after = await row_of(tw, "bad")
    assert [after[column] for column in unchanged] == [before[column] for column in unchanged]

    assert (await tw.put("/v1/jobs/bad", wanted))["unreadable"] == []
    await tw.post("/v1/jobs/bad/trigger")
    await eventually(lambda: tw.all("/v1/jobs/bad/runs", status="SUCCEEDED"))


async def test_a_job_fires_what_it_owes_once_it_can_be_read(tw, caplog):
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", schedule=HOURLY)
    await tw.sql("UPDATE jobs SET schedule = replace(schedule, 'Rome', 'Atlantis')")
    ((owed,),) = await tw.sql(f"{DUE} RETURNING scheduled_for")

    await eventually(lambda: "Atlantis" in caplog.text)
    await tw.sql("UPDATE jobs SET schedule = replace(schedule, 'Atlantis', 'Rome')")

    (run, *_) = await runs_reach(tw, job, 1)
    assert (run["status"], run["scheduledFor"][:19]) == ("SUCCEEDED", owed.isoformat()[:19])


async def test_replacing_an_unreadable_schedule_keeps_the_fires_that_it_owes(tw):
    await tw.create(type="t", name="bad", schedule=HOURLY)
    await tw.sql(DUE)
    owed = await eventually(lambda: tw.sql("SELECT due_at FROM fires WHERE state = 'pending'"))
    await tw.sql("UPDATE jobs SET schedule = '{'")

    await tw.patch("/v1/jobs/bad", {"schedule": {"cron": "@yearly"}})

    assert await tw.sql("SELECT due_at FROM fires WHERE state = 'pending'") == owed


async def test_an_unreadable_job_can_be_cancelled_but_not_backfilled(tw):
    await tw.create(type="t", name="bad", labels={"a": "b"}, schedule=HOURLY)
    await tw.sql("UPDATE jobs SET schedule = '{'")
    span = {"startTime": "2020-01-01T00:00Z", "endTime": "2020-01-02T00:00Z"}

    refusal = await tw.request("POST", "/v1/jobs/bad/backfill", span)

    assert (refusal.status, "cannot be read" in refusal.json["detail"]) == (409, True)
    assert await tw.delete("/v1/jobs", label="a:b") == {"count": 1}
    assert await tw.sql("SELECT FROM fires") == []


async def test_other_rows_of_a_later_release_spoil_nothing(tw, receiver, caplog):
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", name="odd", schedule={"delay": "1d"})
    for name in ("odd", "plain"):
        await tw.put(f"/v1/alerts/{name}", {"target": receiver.url})
    for statement in (
        "UPDATE jobs SET labels = '{bare}', lane = lane || ' key', overlap = 'replace'",
        "UPDATE fires SET lane = lane || ' key', due_at = now()",
        "INSERT INTO job_events (job_id, action, key_id) SELECT id, 'snoozed', 'k' FROM jobs",
        "INSERT INTO stats VALUES (now(), 'acme', 'later', 1, 1, 0, 0, 0, '{1}')",
        "UPDATE alerts SET target = 'mailto:ops', kinds = '{stuck}' WHERE name = 'odd'",
        """INSERT INTO alert_events (tenant, alert, kind, count, samples)
        SELECT tenant, name, 'stuck', 2, '[]' FROM alerts""",
    ):
        await tw.sql(statement)

    done = await tw.finished(job)

    assert (done["status"], done["labels"]) == ("SUCCEEDED", {"bare": ""})
    assert (done["overlap"], done["unreadable"]) == ("replace", ["overlap"])
    assert (await tw.all("/v1/jobs/odd/events"))[0]["action"] == "snoozed"
    assert next(alert["on"] for alert in await tw.all("/v1/alerts")) == ["stuck"]

    async def both_counted():
        return (await tw.get("/v1/stats"))["started"] >= 2

    await eventually(both_counted)
    assert "2 stuck" in json.loads((await receiver.received())[0].body)["text"]
    await eventually(lambda: "the alert `odd` of the tenant `acme` is left" in caplog.text)
    assert [row["alert"] for row in await tw.sql("SELECT alert FROM alert_events")] == ["odd"]
    assert "crashed" not in caplog.text
