import asyncio

import pytest

from tests.gateway.dashboard.form.filling import Form, edit_form, receipt, stored
from tests.gateway.dashboard.looking import LATER

HOOK = {"target": "http://127.0.0.1/hook", "schedule": {"every": "90m"}}
SECRET = "whsec_" + "A" * 32


async def changed(visitor, job, **changes):
    action, facts = receipt(await (await edit_form(visitor, job)).send(visitor, **changes))
    assert action == "edit"
    return facts["changed"]


async def test_an_edit_changes_only_what_was_touched(tw, visitor):
    job = await tw.create(
        **HOOK,
        headers={"A": "1", "B": "2"},
        labels={"a": "x\ny"},
        signingSecret=SECRET,
        body="a\r\n",
    )
    form = await edit_form(visitor, job)
    changes = {"headers": "A: ********\r\nC: 3", "labels": form.values["labels"] + "\r\nb: 2"}
    seen = await form.send(visitor, **changes, body="a\r\nb\r\n", every="1h30m")
    assert receipt(seen)[1] == {"version": 2, "changed": ["Body", "Headers", "Labels"]}
    now = await tw.job(job)
    assert (now["labels"], now["body"]) == ({"a": "x\ny", "b": "2"}, "a\r\nb\r\n")
    assert now["nextRunAt"] == job["nextRunAt"]
    (row,) = await tw.sql("SELECT headers, signing_secret FROM jobs")
    assert tuple(row) == ('{"A":"1","C":"3"}', SECRET)


async def test_another_spelling_of_a_delay_does_not_start_it_again(tw, visitor):
    job = await tw.create(**LATER)
    before = await stored(tw)
    assert await changed(visitor, job, delay="60m") == []
    assert await stored(tw) == before


async def test_every_field_can_be_cleared(tw, visitor):
    await tw.put("/v1/limits/mail", {"rate": 1})
    full = {
        "name": "a",
        "payload": [1],
        "headers": {"A": "1"},
        "labels": {"a": "b"},
        "paused": True,
    }
    full |= {"signingSecret": SECRET, "deadline": "1m", "limitName": "mail", "limitKey": "7"}
    full |= {"timeout": "1s", "maxRetries": 0, "priority": 3}
    job, plain = await tw.create(**HOOK, **full), await tw.create(**HOOK)
    assert len(await changed(visitor, job, **dict.fromkeys(full, ""))) == len(full)
    now = await tw.job(job)
    assert {name: now[name] for name in full} == {name: plain[name] for name in full}


async def test_a_webhook_can_become_a_task_and_back(tw, visitor):
    job = await tw.create(**HOOK, headers={"A": "1"}, body="text")
    await changed(visitor, job, kind="task", type="report", payload="[1]")
    await tw.until(job, type="report", target=None, headers={}, body=None, payload=[1])
    await changed(visitor, job, kind="webhook", target=HOOK["target"])
    await tw.until(job, type="webhook", target=HOOK["target"], method="POST", payload=[1])


async def test_a_time_that_the_clocks_show_twice_outlives_a_changed_schedule(tw, visitor):
    schedule = {
        "cron": "@daily",
        "timezone": "Europe/Berlin",
        "startAt": "2035-10-28T01:30:00.250Z",
    }
    job = await tw.create(type="report", schedule=schedule)
    assert await changed(visitor, job, count="3") == ["Schedule"]
    assert (await tw.job(job))["schedule"] == job["schedule"] | {"count": 3}


async def test_a_conflict_saves_nothing_and_tells_what_the_other_edit_changed(tw, visitor):
    job = await tw.create(**HOOK, name="a", headers={"A": "old"}, timeout="5s")
    form = await edit_form(visitor, job)
    await tw.patch("/v1/jobs/a", {"timeout": "9s", "priority": 4, "headers": {"A": "hidden"}})
    before = await stored(tw)

    seen = await form.send(visitor, timeout="7s", payload="{", button="run")
    assert (seen.status, await stored(tw)) == (409, before)
    for words in ("Timeout was 5s and is now 9s. Yours would", "Priority was 0 and is now 4."):
        assert words in seen.text
    assert "Headers was set anew" in seen.text
    assert "hidden" not in seen.text
    again = Form(seen)
    assert again.values.items() >= {"timeout": "7s", "priority": "4", "payload": "{"}.items()
    assert again.invalid == {"payload"}

    assert receipt(await again.send(visitor, payload=""))[1]["changed"] == ["Timeout"]
    await tw.until(job, timeout="7s", priority=4)
    assert await tw.sql("SELECT FROM jobs WHERE headers LIKE '%hidden%'")


async def test_two_schedules_are_never_mixed(tw, visitor):
    job = await tw.create(**HOOK, name="a")
    form = await edit_form(visitor, job)
    await tw.patch("/v1/jobs/a", {"schedule": {"cron": "@daily", "count": 2}})
    await Form(await form.send(visitor, every="2h")).send(visitor)
    assert (await tw.job(job))["schedule"] == {"every": "2h"}


async def test_of_two_edits_at_once_one_wins_but_a_double_click_is_one_edit(tw, visitor):
    job = await tw.create(**LATER)
    form = await edit_form(visitor, job)
    answers = await asyncio.gather(*(form.send(visitor, delay="2h") for _ in range(2)))
    for _, facts in map(receipt, answers):
        assert (facts["version"], facts["changed"]) == (2, ["Schedule"])
    form = await edit_form(visitor, job)
    answers = await asyncio.gather(*(form.send(visitor, priority=n) for n in "12"))
    assert sorted(answer.status for answer in answers) == [303, 409]


async def test_an_edit_runs_nothing_at_once_until_that_is_chosen(tw, visitor):
    job, paused = await tw.create(**LATER), await tw.create(type="report", paused=True)
    stuck = await tw.create(type="report")
    await tw.until(stuck, waitingFor="worker")
    before = await stored(tw)
    past = {"when": "runAt", "runAt": "2020-01-01 00:00"}
    for which, changes, words in [
        (job, past, "is in the past"),
        (job, {"when": "now", "button": "enter"}, "would run at once"),
        (paused, {"paused": ""}, "no longer paused"),
        (stuck, {"kind": "webhook", "target": HOOK["target"]}, "overdue"),
    ]:
        seen = await (await edit_form(visitor, which)).send(visitor, **changes)
        assert (seen.status, words in seen.text) == (200, True), changes
    assert await stored(tw) == before
    assert await changed(visitor, job, **past, button="run") == ["Schedule"]


@pytest.mark.parametrize(
    ("how", "status", "words"),
    [({}, 409, "was cancelled"), ({"erase": "true"}, 404, "no longer exists")],
)
async def test_what_was_typed_outlives_its_job(tw, visitor, how, status, words):
    job = await tw.create(**LATER)
    form = await edit_form(visitor, job)
    await tw.delete(f"/v1/jobs/{job['jobId']}", **how)
    seen = await form.send(visitor, payload="[7]")
    assert (seen.status, words in seen.text) == (status, True)
    assert (await visitor.get(form.action)).status == status
    assert receipt(await Form(seen).send(visitor, button="enter"))[0] == "create"
    assert (await tw.all("/v1/jobs"))[0]["payload"] == [7]


async def test_a_job_that_failed_meanwhile_says_so_and_can_be_corrected(tw, receiver, visitor):
    receiver.respond = lambda request: 410
    job = await tw.create(target=receiver.url, schedule={"delay": "1h"})
    await tw.patch(f"/v1/jobs/{job['jobId']}", {"schedule": None, "paused": True})
    form = await edit_form(visitor, job)
    await tw.post(f"/v1/jobs/{job['jobId']}/resume")
    await tw.finished(job)
    seen = await form.send(visitor, payload="[7]", name="other")
    assert (seen.status, "the job has failed since" in seen.text) == (409, True)
    assert Form(seen).invalid == {"name"}
    assert receipt(await Form(seen).send(visitor, name=""))[1]["changed"] == ["Payload"]


async def test_a_job_of_a_set_says_that_an_edit_will_be_undone(tw, visitor):
    job = await tw.create(**HOOK, labels={"tickwheel.set": "billing"})
    assert "the set billing" in (await edit_form(visitor, job)).seen.text


async def test_what_cannot_be_read_is_left_alone_or_replaced(tw, visitor):
    job = await tw.create(**HOOK)
    await tw.sql("UPDATE jobs SET schedule = '{', catch_up = 'some', headers = '[1]'")
    assert "stored schedule cannot be read" in (await edit_form(visitor, job)).seen.text
    assert await changed(visitor, job, priority="1") == ["Priority"]
    assert {*(await tw.job(job))["unreadable"]} == {"schedule", "catchUp", "headers"}
    await changed(visitor, job, when="cron", cron="@yearly", catchUp="all", headers="A: 1")
    assert (await tw.job(job))["unreadable"] == []


async def test_a_follower_keeps_what_it_follows(tw, visitor):
    await tw.create(name="first", **LATER)
    job = await tw.create(type="report", after={"jobs": ["first"], "when": "finished"})
    assert await changed(visitor, job, priority="1") == ["Priority"]
    assert (await tw.job(job))["after"] == job["after"]


async def test_only_a_writer_of_its_tenant_can_edit_a_job(tw, visitor, stranger):
    job = await tw.create(**LATER, name="secret-plan")
    form = await edit_form(visitor, job)
    before = await stored(tw)
    for api, status in (await tw.tenant("acme", read_only=True), 403), (await tw.tenant("b"), 404):
        other = await stranger().sign_in(api.key)
        assert (await other.get(form.action)).status == status
        assert (await form.send(other, token=other.token, priority="1")).status == status
    assert (await other.get(f"{form.action}/preview")).status == 404
    assert await stored(tw) == before
