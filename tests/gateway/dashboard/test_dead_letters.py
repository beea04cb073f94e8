import html
import re
import secrets
from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.looking import check_layout, press, sign_in
from tests.support.installation import SUCCESS, eventually
from tests.support.remains import tables_with
from tests.support.tasks import Task, no_fires_left
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.dashboard.pages import dead_letters
from tickwheel.gateway.service.letters import actions, browsing, steps
from tickwheel.store.letters import actions as stored_actions
from tickwheel.store.letters import ways

LIST = "/ui/dead-letters"
YEARLY = {"schedule": {"cron": "@yearly", "timezone": "Asia/Kolkata"}}


def refusing(attempt):
    error = bytes(attempt.fire.payload).decode().strip('"')
    return Outcome("FAILED", error=error, error_code="Refused", retry=False)


@pytest.fixture
async def task(tw):
    """Fails with its payload as the message."""
    task = Task(refusing)
    task.executor = await tw.executor({"t": task})
    return task


async def letters(tw, count):
    async def probe():
        found = await tw.all("/v1/dead-letters")
        return [found] if len(found) == count else None

    return (await eventually(probe))[0]


async def fail(tw, count, error="order {} was refused", **job):
    """Makes so many dead letters more, each of its own job."""
    before = len(await tw.all("/v1/dead-letters"))
    jobs = await tw.create_many(
        [{"type": "t", "payload": error.format(n)} | job for n in range(count)]
    )
    for job in jobs:
        if job["schedule"].get("cron"):
            await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await letters(tw, before + count)
    return jobs


def causes(seen):
    """The id and the count of each, in the page's order."""
    return re.findall(r'id="cause-([\w-]+)".*?"nowrap">([^<]+)', seen.html, re.DOTALL)


async def confirmation(visitor, kind, **filters):
    """Its text, and a function that confirms it and gives the address which that leads to."""
    return confirming(visitor, kind, (await counting(visitor, kind, **filters))[-1][1])


async def counting(visitor, kind, **filters):
    """The addresses and pages that a browser goes through on its way to a confirmation."""
    pages = [("", await visitor.get(f"{LIST}/{kind}", **filters))]
    while onward := re.search('content="0; url=([^"]+)', pages[-1][1].html):
        pages.append((address := html.unescape(onward[1]), await visitor.get(address)))
    return pages


def confirming(visitor, kind, seen):
    form = re.findall(r'<input type="(?:hidden|number)" name="(\w+)" value="([^"]*)"', seen.html)

    async def confirm():
        data = [(name, html.unescape(value)) for name, value in form]
        return (await visitor.request("POST", f"{LIST}/{kind}", data=data)).headers["Location"]

    return seen.text, confirm


async def choose(visitor, found, **more):
    form = {"token": visitor.token, "once": secrets.token_hex()} | more
    data = [*form.items(), *(("fireId", letter["fireId"]) for letter in found)]
    return await visitor.request("POST", LIST, data=data)


async def tells(visitor, location, words):
    seen = []

    async def probe():
        seen[:] = [await visitor.get(location)]
        return words in seen[0].text.partition("Fires that failed for good")[0]

    try:
        await eventually(probe)
    except AssertionError:
        raise AssertionError(f"wanted {words!r} in {seen[0].text}") from None
    return seen[0]


async def replay_all(visitor):
    return await (await confirmation(visitor, "replay"))[1]()


def details(seen):
    return re.search(f'href="({LIST}/progress/[^"]+)', seen.html)[1]


async def test_letters_are_counted_by_cause_and_a_group_is_taken_alone(tw, task, visitor, receiver):
    receiver.respond = lambda request: 410
    await fail(tw, 4, labels={"team": "red"})
    await fail(tw, 3, "card {} has expired")
    await fail(tw, 2, type="webhook", target=receiver.url)
    seen = await visitor.get(LIST)
    (orders, cards, hooks) = found = causes(seen)
    assert [count for _, count in found] == ["4", "3", "2"]
    assert "9 dead letters" in seen.text
    assert receiver.url.removeprefix("http://") in seen.text
    assert causes(await visitor.get(LIST, type="t")) == [orders, cards]
    assert causes(await visitor.get(LIST, errorCode="http_410")) == [hooks]
    assert causes(await visitor.get(LIST, label="team:red")) == [orders]
    assert (await visitor.get(LIST, cause=cards[0])).html.count('id="letter-') == 1 + 3

    task.outcome = SUCCESS
    text, confirm = await confirmation(visitor, "replay", cause=cards[0])
    assert "Replay 3 dead letters?" in text
    await tells(visitor, await confirm(), "Replay of 3 dead letters: 3 succeeded.")
    text, confirm = await confirmation(visitor, "discard", cause=hooks[0])
    assert "Discard 2 dead letters?" in text
    seen = await tells(visitor, await confirm(), "Discard of 2 dead letters: 2 discarded.")
    assert causes(seen) == [orders]


@pytest.mark.parametrize("filters", [{}, {"type": "t"}, {"label": "team:red"}])
async def test_every_cause_and_letter_is_reached_by_paging(tw, task, visitor, monkeypatch, filters):
    monkeypatch.setattr(browsing, "CAUSES_SHOWN", 2)
    monkeypatch.setattr(browsing, "LETTERS_SHOWN", 3)
    monkeypatch.setattr(ways, "FEW_CAUSES", 2)
    for count, word in zip((1, 3, 1, 2, 1), "vwxyz", strict=True):
        await fail(tw, count, word, labels={"team": "red"})

    async def pages(link):
        found = [await visitor.get(LIST, **filters)]
        while onward := re.search(f'href="([^"]+)">{link}', found[-1].html):
            found.append(await visitor.get(html.unescape(onward[1])))
        return found

    assert "".join(n for seen in await pages("More causes") for _, n in causes(seen)) == "32111"
    ids = [
        i for s in await pages("Next page") for i in re.findall('"fireId" value="(.+?)"', s.html)
    ]
    assert ids == [letter["fireId"] for letter in await letters(tw, 8)]


async def test_a_cut_count_says_so_and_the_confirmation_has_the_real_one(
    tw, task, visitor, monkeypatch
):
    for module, name in ((browsing, "LETTERS_READ"), (browsing, "_COUNTING_STEP")):
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr(steps, "_TESTED", 2)
    monkeypatch.setattr(ways, "FEW_JOBS", 1)
    await fail(tw, 3)
    await fail(tw, 5, labels={"team": "red"})
    assert causes(await visitor.get(LIST, label="team:red"))[0][1] == "2 or more"
    await fail(tw, 2)
    assert "The next page searches" in (await visitor.get(LIST, label="team:red")).text
    assert causes(await visitor.get(LIST))[0][1] == "10"

    text, confirm = await confirmation(visitor, "discard", label="team:red")

    assert "Discard 5 dead letters?" in text
    await tells(visitor, await confirm(), ": 5 discarded.")
    assert await tw.all("/v1/dead-letters", label="team:red") == []
    await letters(tw, 5)


@pytest.fixture
def short_reads(monkeypatch):
    for name in ("LETTERS_READ", "CAUSES_READ", "_COUNTING_STEP"):
        monkeypatch.setattr(browsing, name, 2)


@pytest.mark.parametrize("filters", [{}, {"label": "team:red"}, {"job": "sync"}])
async def test_a_long_count_goes_in_steps_and_is_not_kept(
    tw, task, visitor, monkeypatch, short_reads, filters
):
    for word in "vwxyz":
        await fail(tw, 1, word, name="sync", labels={"team": "red"})

    pages = await counting(visitor, "replay", **filters)

    assert [re.findall(r"(\d) match so far", seen.text) for _, seen in pages[1:-1]] == [
        [count] for count in "245"
    ]
    address, last = pages[-1]
    assert "Replay 5 dead letters?" in last.text
    monkeypatch.setattr(browsing, "_TALLY_KEPT", timedelta())
    assert "Counting dead letters" in (await visitor.get(address)).text
    assert (await visitor.get(f"{LIST}/replay", cursor="x")).status == 422


async def test_a_browser_counts_on_by_itself_and_back_leaves_the_count(tw, task, page, short_reads):
    await fail(tw, 5, labels={"team": "red"})
    await page.goto(listed := f"{tw.url}{LIST}?label=team%3Ared")
    await page.get_by_role("link", name="Discard all that match…").click()
    await expect(page.locator("h1")).to_have_text("Discard 5 dead letters?")
    await page.go_back()
    await expect(page).to_have_url(listed)


@pytest.mark.parametrize("chosen_by", ["filter", "group", "ticks"])
@pytest.mark.parametrize("kind", ["Replay", "Discard"])
async def test_signing_in_again_never_widens_a_choice(tw, task, page, kind, chosen_by):
    await fail(tw, 22)
    wanted = await fail(tw, 10, "card {} has expired", labels={"team": "red"})
    task.outcome = SUCCESS

    async def interrupted(control):
        await tw.sql("DELETE FROM sign_ins")
        await control.click()
        await sign_in(page, tw.key)

    await page.goto(tw.url + LIST + ("?label=team:red" if chosen_by == "filter" else ""))
    if chosen_by == "filter":
        await interrupted(page.get_by_role("link", name=f"{kind} all that match…"))
    elif chosen_by == "group":
        group = page.locator(".causes tr", has_text="has expired")
        await interrupted(group.get_by_role("link", name=f"{kind}…"))
    else:
        for box in await page.locator("#letters tr", has_text="has expired").all():
            await box.get_by_role("checkbox").check()
        await interrupted(button := page.get_by_role("button", name=f"{kind} chosen"))
        await expect(page.locator("#handed-back")).to_be_visible()
        await expect(page.locator("[data-choice]:checked")).to_have_count(10)
        await letters(tw, 32)
        await button.click()
    if (kind, chosen_by) != ("Replay", "ticks"):
        await expect(page.locator("h1")).to_have_text(f"{kind} 10 dead letters?")
        await interrupted(button := page.get_by_role("button", name=kind, exact=True))
        await expect(page.locator("#handed-back")).to_be_visible()
        await expect(page.locator("h1")).to_have_text(f"{kind} 10 dead letters?")
        await letters(tw, 32)
        await button.click()

    end = "succeeded" if kind == "Replay" else "discarded"
    await expect(page.locator("#notices")).to_contain_text(f"of 10 dead letters: 10 {end}.")
    left = {letter["jobId"] for letter in await letters(tw, 22)}
    assert left.isdisjoint(job["jobId"] for job in wanted)


@pytest.mark.parametrize(("kind", "end"), [("replay", "succeeded"), ("discard", "discarded")])
async def test_only_what_was_confirmed_is_taken(tw, task, visitor, monkeypatch, kind, end):
    monkeypatch.setitem(steps.STEP, kind, 2)
    again, erased, *_ = await fail(tw, 7)
    text, confirm = await confirmation(visitor, kind)
    assert "7 dead letters?" in text
    (later,) = await fail(tw, 1)
    await tw.post("/v1/dead-letters/replay", {"filter": {"jobId": again["jobId"]}})
    await no_fires_left(tw)
    await tw.delete(f"/v1/jobs/{erased['jobId']}", erase="true")
    task.outcome = SUCCESS

    await confirm()
    twice = await confirm()

    seen = await tells(visitor, twice, f"5 {end}; 2 not {kind}ed, since somebody has already")
    assert seen.text.count("of 7 dead letters") == 1
    assert {letter["jobId"] for letter in await letters(tw, 2)} == {again["jobId"], later["jobId"]}


async def test_a_replay_that_fails_again_says_so_and_is_not_repeated(
    tw, task, visitor, monkeypatch
):
    monkeypatch.setitem(steps.STEP, "replay", 3)
    await fail(tw, 20)

    location = await replay_all(visitor)

    seen = await tells(visitor, location, "Replay of 20 dead letters: 20 failed again.")
    assert (causes(seen)[0][1], len(task.attempts)) == ("20", 40)
    assert "20 of 20 finished" in (await visitor.get(details(seen))).text
    monkeypatch.setattr(dead_letters, "_TOLD_FOR", timedelta())
    top, _, earlier = (await visitor.get(location)).text.partition("Earlier replays")
    assert "failed again" not in top
    assert "20 failed again" in earlier


async def test_a_replay_says_what_it_waits_for_at_each_moment(tw, task, visitor):
    await tw.put("/v1/limits/one", {"concurrency": 1})
    jobs = await fail(tw, 2, limitName="one", **YEARLY)
    await task.executor.stop()
    await tw.put("/v1/holds/t", {})
    for job in jobs:
        await tw.post(f"/v1/jobs/{job['jobId']}/pause")

    location = await replay_all(visitor)

    await tells(visitor, location, ": 2 waiting because the job is paused.")
    await tells(visitor, LIST, ": 2 waiting because the job is paused.")
    for job in jobs:
        await tw.post(f"/v1/jobs/{job['jobId']}/resume")
    await tells(visitor, location, ": 2 waiting because t is on hold.")
    await tw.delete("/v1/holds/t")
    await tells(visitor, location, ": 2 waiting because no worker offers t.")
    await tw.executor({"t": (held := Task(held=True))})
    await tells(visitor, location, ": 1 running; 1 waiting for the limit one.")
    (waiting,) = {job["jobId"] for job in jobs} - {(await held.started())[0].fire.job_id}
    await tw.delete(f"/v1/jobs/{waiting}")
    held.release()
    await tells(visitor, location, ": 1 succeeded; 1 cancelled with the job.")


async def test_each_step_of_a_replay_says_what_its_fires_wait_for(tw, task, visitor, monkeypatch):
    async def no_look(*_):
        return 0

    monkeypatch.setitem(steps.STEP, "replay", 2)
    monkeypatch.setattr(actions, "look", no_look)
    await fail(tw, 5)
    await tw.put("/v1/holds/t", {})
    await tells(visitor, await replay_all(visitor), ": 5 waiting because t is on hold.")


async def test_a_replayed_fire_that_is_given_up_has_not_failed_again(tw, task, visitor):
    await fail(tw, 1, **YEARLY)
    (letter,) = await letters(tw, 1)
    await task.executor.stop()
    location = await replay_all(visitor)

    await visitor.submit(f"/ui/jobs/{letter['jobId']}/fires/{letter['fireId']}")

    await tells(visitor, location, "Replay of 1 dead letter: 1 aborted or given up.")


async def test_letters_that_cannot_be_replayed_are_told_as_such(tw, task, visitor):
    cancelled, erased, paused = await fail(tw, 3, **YEARLY)
    found = await letters(tw, 3)
    await tw.delete(f"/v1/jobs/{cancelled['jobId']}")
    await tw.delete(f"/v1/jobs/{erased['jobId']}", erase="true")
    await tw.post(f"/v1/jobs/{paused['jobId']}/pause")
    text, _ = await confirmation(visitor, "replay")
    assert "Replay 1 dead letter?" in text
    assert "1 more cannot be replayed" in text

    location = (await choose(visitor, found)).headers["Location"]

    await tells(visitor, location, "1 not replayed, since the job is cancelled; 1 not replayed")
    await tw.delete(f"/v1/jobs/{paused['jobId']}", erase="true")
    assert await tables_with(tw, paused["jobId"]) == {paused["jobId"]: {"idempotency_keys"}}
    await tells(visitor, location, "3 dead letters: 1 erased with the job; 1 not replayed")
    await tells(visitor, (await choose(visitor, [])).headers["Location"], "nothing was done")


async def test_chosen_letters_are_discarded_after_a_confirmation(tw, task, visitor):
    await fail(tw, 3)
    *chosen, kept = await letters(tw, 3)

    text, confirm = confirming(visitor, "discard", await choose(visitor, chosen, action="discard"))

    assert "Discard 2 dead letters?" in text
    await tw.delete("/v1/dead-letters", fireId=chosen[0]["fireId"])
    await tells(visitor, await confirm(), "1 discarded; 1 not discarded")
    assert await letters(tw, 1) == [kept]


async def test_an_action_goes_on_on_another_node_and_can_be_stopped(tw, task, visitor, monkeypatch):
    async def never(self, stop):
        await stop.wait()

    await fail(tw, 3, "one way")
    await fail(tw, 4, "another way")
    monkeypatch.setitem(steps.STEP, "discard", 1)
    with monkeypatch.context() as patch:
        patch.setattr(actions.LetterActions, "_round", never)
        await tw.stop_nodes()
        await tw.start_node()
        locations = [
            await (await confirmation(visitor, "discard", cause=cause))[1]()
            for cause, _ in causes(await visitor.get(LIST))
        ]
        seen = await tells(visitor, LIST, "3 dead letters: 1 discarded; 2 still to be discarded.")
        assert (await visitor.submit(details(seen))).status == 303
        await tw.stop_nodes()
    await tw.start_node()

    await tells(visitor, locations[0], "4 dead letters: 4 discarded.")
    await tells(visitor, locations[1], "1 discarded; 2 not discarded, since the discard was stop")
    await letters(tw, 2)


async def test_a_refused_step_ends_the_replay_and_names_the_cause(tw, task, visitor):
    await fail(tw, 2)
    await tw.sql("UPDATE tenants SET max_active_jobs = 1")
    await tells(visitor, await replay_all(visitor), "stopped: the tenant may have 1 unfinished")
    await letters(tw, 2)


async def test_an_action_is_kept_for_a_day(tw, task, visitor, monkeypatch):
    monkeypatch.setitem(steps.STEP, "replay", 2)
    await fail(tw, 3)
    address = details(await tells(visitor, await replay_all(visitor), ": 3 failed again."))
    for age, status in (("23h", 200), ("25h", 404)):
        await tw.sql(f"UPDATE letter_actions SET created_at = now() - interval '{age}'")
        await stored_actions.remove_old_actions(tw.db.transaction)
        assert (await visitor.get(address)).status == status
    assert await tw.sql("SELECT FROM replay_parts UNION ALL SELECT FROM replayed_fires") == []


async def test_a_reused_name_finds_its_letters_with_links_and_the_jobs_zone(tw, task, visitor):
    (old,) = await fail(tw, 1, name="sync", **YEARLY)
    await tw.delete("/v1/jobs/sync")
    await tw.create(name="sync", type="t", **YEARLY)
    (letter,) = await letters(tw, 1)

    for name in ("job", "jobId"):
        seen = await visitor.get(LIST, **{name: "sync"})
        assert f'href="/ui/jobs/{old["jobId"]}/fires/{letter["fireId"]}"' in seen.html
        assert " IST" in seen.text
        assert " UTC" in seen.text


async def test_others_neither_see_nor_take_them(tw, task, visitor, stranger):
    await fail(tw, 2)
    ((cause, _),) = causes(await visitor.get(LIST))
    address = details(await tells(visitor, await replay_all(visitor), "2 failed again"))
    found = await letters(tw, 2)
    rival = await stranger().sign_in((await tw.tenant("rival")).key)
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    form = {"cause": cause, "count": "2", "until": "2100-01-01T00:00Z"}

    assert "refused" not in (await rival.get(LIST, cause=cause)).text
    assert (await rival.get(address)).status == (await rival.submit(address)).status == 404
    await tells(rival, (await choose(rival, found)).headers["Location"], "2 not replayed")
    await rival.submit(f"{LIST}/discard", **form)
    assert "Discard" not in (await reader.get(LIST)).text
    for path in (LIST, f"{LIST}/discard", f"{LIST}/replay", address):
        assert (await reader.submit(path, **form)).status == 403
    assert await letters(tw, 2) == found


async def test_bad_input_names_its_field_and_takes_nothing(tw, task, visitor):
    await fail(tw, 1)
    for name in ("cause", "cursor", "causes"):
        assert (await visitor.get(LIST, **{name: "x"})).status == 422
    good = {"count": "1", "until": "2100-01-01T00:00Z"}
    for field, value in [*((name, "") for name in good), ("rate", "0"), ("fireId", "x")]:
        seen = await visitor.submit(f"{LIST}/replay", **good | {field: value})
        assert (seen.status, field in seen.text.replace("FireId", "fireId")) == (422, True), field
    assert len(task.attempts) == 1


async def test_on_a_phone_the_buttons_stay_beside_a_row_far_down(tw, task, page):
    await fail(tw, 12)
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(tw.url + LIST)
    await page.locator("[data-choice]").last.check()
    await expect(page.get_by_role("button", name="Replay chosen")).to_be_in_viewport()
    await expect(page.get_by_text("1 chosen")).to_be_in_viewport()


async def test_on_a_phone_ticks_outlast_a_refresh_and_the_outcome_arrives(tw, task, page):
    await fail(tw, 1, name="a", labels={"team": "red"})
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(tw.url + LIST)
    await expect(page.get_by_role("button", name="Replay chosen")).to_be_disabled()
    await page.get_by_label("Choose all on this page").check()
    await fail(tw, 1, name="b", labels={"team": "blue"})
    await expect(page.get_by_label("Choose b,")).not_to_be_checked()
    await expect(page.get_by_label("Choose a,")).to_be_checked()
    await check_layout(page)

    await press(page, "Replay chosen")
    await expect(page.locator("#notices")).to_contain_text("1 dead letter: 1 failed again.")

    task.outcome = SUCCESS
    await page.get_by_label("Label").fill("team:blue")
    await press(page, "Filter")
    await press(page, "Replay all that match…")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Replay 1 dead letter?")
    await check_layout(page)
    await press(page, "Replay")
    await expect(page.locator("#notices")).to_contain_text("1 dead letter: 1 succeeded.")
    await press(page, "Details")
    await check_layout(page)
    assert [letter["jobName"] for letter in await letters(tw, 1)] == ["a"]
