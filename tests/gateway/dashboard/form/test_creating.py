import asyncio

import pytest

from tests.gateway.dashboard.form.filling import Form, edit_form, receipt
from tests.gateway.dashboard.history.staging import act, let_time_pass, notice, notice_says
from tests.gateway.dashboard.looking import LATER
from tests.support.installation import eventually
from tests.support.tasks import Task
from tickwheel.domain.requests import JobRequest
from tickwheel.domain.schedule import Schedule
from tickwheel.gateway.dashboard.form.controls import CONTROLS

HOOK = {"target": "http://127.0.0.1/hook"}
SECRET = "whsec_" + "A" * 32


async def test_every_field_of_the_form_counts_and_a_double_click_makes_one_job(tw, visitor):
    await tw.put("/v1/limits/slow", {"rate": 1})
    same = {"name": "hook", "target": "http://127.0.0.1/hook", "method": "PUT", "timeout": "5s"}
    same |= {"overlap": "skip", "catchUp": "all", "deadline": "2m", "limitName": "slow"}
    form = same | {"labels": "a: b:c\r\n\r\nd:e", "headers": "X-Key: 1", "maxRetries": "0"}
    form |= {"when": "runAt", "runAt": "2999-01-01T09:00", "timezone": "Asia/Tokyo", "paused": "on"}
    answers = await asyncio.gather(*(visitor.submit("/ui/new-job", **form) for _ in range(2)))
    assert [answer.status for answer in answers] == [303, 303]
    (job,) = await tw.all("/v1/jobs")
    wanted = same | {"labels": {"a": "b:c", "d": "e"}, "maxRetries": 0, "paused": True}
    wanted |= {"headers": {"X-Key": "********"}, "schedule": {"runAt": "2999-01-01T00:00:00Z"}}
    assert {name: job[name] for name in wanted} == wanted
    assert (await tw.get("/v1/limits/slow"))["rate"] == 1


async def test_the_form_has_every_field_of_a_request(visitor):
    fields = {*JobRequest.__struct_encode_fields__, *Schedule.__struct_encode_fields__}
    page = await visitor.get("/ui/new-job")
    assert fields - {*CONTROLS} == {"schedule", "backoff"}
    assert all(f'name="{name}"' in page.html for name in CONTROLS)
    assert " open>" not in page.html


async def test_the_rarer_fields_reach_the_job(tw, visitor):
    first = await tw.create(name="first", **LATER)
    form = {"when": "every", "every": "1d", "timezone": "Asia/Tokyo", "count": "3", "jitter": "5s"}
    form |= {"startAt": "2999-01-01 09:00", "endAt": "2999-02-01 09:00", "signingSecret": SECRET}
    form |= {"body": " a=1\r\n", "backoffFactor": "1.5", "backoffMax": "2h", "priority": "-3"}
    assert receipt(await visitor.submit("/ui/new-job", name="a", **HOOK, **form)) == ("create", {})
    job = await tw.get("/v1/jobs/a")
    assert job["schedule"] == {"every": "1d", "timezone": "Asia/Tokyo", "count": 3} | {
        "jitter": "5s",
        "startAt": "2999-01-01T00:00:00Z",
        "endAt": "2999-02-01T00:00:00Z",
    }
    assert job["backoff"] == {"initial": "5s", "factor": 1.5, "max": "2h"}
    assert (job["body"], job["signingSecret"], job["priority"]) == (" a=1\n", "********", -3)

    form = {"when": "now", "after": "first", "afterWhen": "failed", "cron": "out of sight"}
    await visitor.submit("/ui/new-job", name="b", **HOOK, **form)
    assert (await tw.get("/v1/jobs/b"))["after"] == {"jobs": [first["jobId"]], "when": "failed"}


async def test_all_mistakes_show_at_once_beside_their_fields(tw, visitor):
    await tw.create(name="taken", **LATER)
    wrong = {"target": "ftp://x", "payload": '\r\n{"é😀": x}', "name": "taken", "cron": "61 * *"}
    wrong |= {"timezone": "Mars", "count": "many", "jitter": "x", "headers": "Host: a"}
    wrong |= {"labels": " none ", "maxRetries": "-1", "timeout": "soon", "limitName": "absent"}
    wrong |= {"backoffFactor": "0", "backoffMax": "x", "after": "absent", "signingSecret": "x"}
    seen = await visitor.submit("/ui/new-job", when="cron", delay="set aside", **wrong)
    form = Form(seen)
    assert (seen.status, form.invalid) == (422, {*wrong})
    assert "not valid JSON at line 2, column 8" in seen.text
    assert form.values.items() >= (wrong | {"delay": "set aside"}).items()
    assert seen.html.count(" open>") == 4
    assert "PUT /v1" not in seen.text


@pytest.mark.parametrize(
    ("form", "fields", "words"),
    [
        ({"payload": '{"a": [1,\r\n 2'}, {"payload"}, "line 2, column 3"),
        ({"payload": "[" * 100_000}, {"payload"}, "nests deeper"),
        ({"payload": "1", "body": "a"}, {"body"}, "one of the two"),
        ({"limitKey": "7", "timeout": "x"}, {"limitKey", "timeout"}, "needs a limitName"),
        ({"limitKey": "7", "limitName": "a b"}, {"limitName"}, "contains"),
        ({"kind": "task", "name": "a b"}, {"type", "name"}, "name of a worker's task"),
        ({"when": "runAt", "timezone": "Mars"}, {"runAt", "timezone"}, "Fill in the date"),
        ({"when": "cron", "cron": "at(2030-13-01T00:00:00)"}, {"cron"}, "does not exist"),
        ({"when": "every", "every": "1h", "endAt": "2001-01-01 00:00"}, {"endAt"}, "no occurrence"),
        ({"when": ""}, {"when"}, "Choose when"),
        ({"when": "sometime"}, {"when"}, "Choose when"),
    ],
)
async def test_a_mistake_is_put_where_it_can_be_mended(tw, visitor, form, fields, words):
    seen = await visitor.submit("/ui/new-job", **HOOK, **{"when": "now"} | form)
    assert (seen.status, Form(seen).invalid) == (422, fields)
    assert words in seen.text
    assert await tw.all("/v1/jobs") == []


async def test_nothing_runs_at_once_until_that_is_chosen(tw, visitor):
    blank = Form(await visitor.get("/ui/new-job"))
    assert Form(await blank.send(visitor, **HOOK)).invalid == {"runAt"}
    for form, words in [
        ({"runAt": "2020-01-01 09:00", "timezone": "Asia/Tokyo"}, "09:00:00 JST is in the past"),
        ({"when": "cron", "cron": "at(2020-01-01T09:00:00)"}, "09:00:00 UTC is in the past"),
        ({"when": "delay", "delay": "0"}, "would run at once"),
        ({"when": "now", "button": "enter"}, "would run at once"),
        ({"when": "every", "every": "5s", "button": "enter"}, "would run in 5 s"),
    ]:
        seen = await blank.send(visitor, **HOOK, **form)
        assert (seen.status, words in seen.text) == (200, True), form
        assert (await Form(seen).send(visitor, button="enter")).status == 200
    assert await tw.all("/v1/jobs") == []

    task = {"kind": "task", "type": "report", "runAt": "2020-01-01 09:00"}
    assert receipt(await blank.send(visitor, **task, button="run"))[0] == "create"


async def test_a_start_in_the_past_makes_up_for_nothing(tw, visitor):
    form = {"when": "cron", "cron": "@yearly", "startAt": "2001-01-01 00:00"}
    assert "not made up for" in (await visitor.get("/ui/new-job/preview", **form)).text
    await visitor.submit("/ui/new-job", **HOOK, **form, catchUp="all")
    (job,) = await tw.all("/v1/jobs")
    assert job["nextRunAt"] > job["createdAt"]


async def test_the_forms_preview_shows_a_schedules_warnings(visitor):
    seen = await visitor.get("/ui/new-job/preview?when=cron&cron=@daily&timezone=EST")
    assert "has no daylight saving time" in seen.text


async def test_the_warnings_of_a_save_stay_for_as_long_as_they_are_true(tw, visitor, monkeypatch):
    await tw.executor({"report": Task()})
    form = {"kind": "task", "type": "reprot", "when": "cron", "cron": "@yearly", "timezone": "EST"}
    created = await act(visitor, "/ui/new-job", **form)
    let_time_pass(monkeypatch)
    await notice_says(visitor, created, "the task reprot: did you mean report?")

    await tw.executor({"reprot": Task()})

    async def is_offered():
        return "No worker" not in await notice(visitor, created)

    await eventually(is_offered)
    assert "has no daylight saving time" in await notice(visitor, created)

    (job,) = await tw.all("/v1/jobs")
    saved = await (await edit_form(visitor, job)).send(visitor, when="delay", delay="1h")
    said = await notice(visitor, saved.headers["Location"])
    assert said.endswith("then end: if you did not mean that, give it a schedule again.")
    assert await notice(visitor, created) == ""
