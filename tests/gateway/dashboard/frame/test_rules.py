import asyncio
import html
import re

import pytest

from tests.gateway.dashboard.looking import LATER
from tests.support.installation import SUCCESS, eventually
from tickwheel.domain.wire import Outcome
from tickwheel.store.lists import rules

SECRET = "s3cr3t" * 4


def value(seen, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', seen.html)[1])


def marked(seen):
    return set(re.findall(r'id="([\w.]+)-mistake"', seen.html))


async def follow(visitor, path, **form):
    done = await visitor.submit(path, **form)
    assert done.status == 303, done.text
    return await visitor.request("GET", done.headers["Location"])


async def shows(visitor, path, *phrases):
    async def probe():
        seen = await visitor.request("GET", path)
        return all(phrase in seen.text for phrase in phrases) and seen

    return await eventually(probe)


async def test_a_limit_is_created_changed_and_deleted(tw, visitor):
    own = {"concurrency": "4", "rate": "100", "per": "1m"}
    each = {"perKey.concurrency": "2", "perKey.rate": "5", "perKey.per": "10s"}
    made = await follow(visitor, "/ui/limits/new", name="crm", **own, **each)
    assert "The limit crm was created" in made.text
    assert {name: value(made, name) for name in own | each} == own | each
    stored = await tw.get("/v1/limits/crm")
    assert (stored["per"], stored["perKey"]) == ("1m", {"concurrency": 2, "rate": 5, "per": "10s"})

    await tw.put("/v1/limits/crm", {"rate": 7})
    clash = await visitor.submit("/ui/limits", name="crm", seen=value(made, "seen"), rate="9")
    assert "changed the limit meanwhile" in clash.text
    assert (await tw.get("/v1/limits/crm"))["rate"] == 7
    saved = await follow(visitor, "/ui/limits", name="crm", seen=value(clash, "seen"), rate="9")
    assert "was changed" in saved.text
    assert (await tw.get("/v1/limits/crm"))["rate"] == 9

    deleted = (await visitor.submit("/ui/limits/delete", name="crm")).headers["Location"]
    assert "was deleted" in (await visitor.request("GET", deleted)).text
    assert "gone already" in (await follow(visitor, "/ui/limits/delete", name="crm")).text
    await tw.put("/v1/limits/crm", {"rate": 7})
    assert "was deleted" not in (await visitor.request("GET", deleted)).text


@pytest.mark.parametrize(
    ("path", "first", "second"),
    [
        ("/ui/limits", {"rate": "5", "per": "60s"}, {"perKey.concurrency": "2"}),
        ("/ui/alerts", {"on": "late", "labels": "b: 1\na: 2"}, {"on": "failed", "cooldown": "60s"}),
    ],
)
async def test_a_double_click_is_no_clash(visitor, receiver, path, first, second):
    form = {"name": "crm", "target": f"{receiver.url}/{SECRET}"}
    both = await asyncio.gather(*(follow(visitor, path, **form, **first) for _ in range(2)))
    assert sorted("was created" in seen.text for seen in both) == [False, True]

    form |= {"seen": value(both[0], "seen")} | second
    assert "was changed" in (await follow(visitor, path, **form)).text
    assert "is saved as you entered it" in (await follow(visitor, path, **form)).text


async def test_all_mistakes_show_at_once_and_the_input_is_kept(tw, visitor):
    await tw.put("/v1/limits/taken", {"rate": 1})
    limit = {"name": "taken", "concurrency": "0", "rate": "x", "per": "1ms", "perKey.rate": "1.5"}
    alert = {"name": "a b", "target": "ftp://x", "lateAfter": "soon", "cooldown": "1ms"}
    for path, form, more in [
        ("/ui/limits/new", limit | {"perKey.per": "x"}, set()),
        ("/ui/alerts/new", alert, {"on"}),
        ("/ui/holds", {"task": "no spaces"}, set()),
    ]:
        seen = await visitor.submit(path, **form)
        assert (seen.status, marked(seen)) == (422, {*form, *more})
        assert {name: value(seen, name) for name in form} == form
    assert "needs a concurrency" in (await visitor.submit("/ui/limits/new", name="a")).text
    assert "Line 2 needs a colon" in (await visitor.submit("/ui/alerts/new", labels="a: 1\nb")).text
    assert [each["rate"] for each in await tw.all("/v1/limits")] == [1]


async def test_what_is_due_under_a_limit_is_counted_by_what_it_waits_for(tw, visitor, monkeypatch):
    release = asyncio.Event()

    async def slow(attempt):
        await release.wait()
        return SUCCESS

    await tw.executor({"slow": slow})
    await tw.put("/v1/limits/crm", {"concurrency": 2})
    await tw.put("/v1/limits/crm2", {"perKey": {"concurrency": 1}})
    await tw.put("/v1/holds/held", {})
    jobs = [{"type": "slow"}] * 7 + [{"type": "absent"}] * 3 + [{"type": "held"}] * 4 + [LATER]
    keyed = [{"type": "slow", "limitName": "crm2", "limitKey": key} for key in ["a b"] * 3 + ["c"]]
    await tw.create_many([job | {"limitName": "crm"} for job in jobs] + keyed)

    waiting = "2 of 2 5 for the limit 4 for a hold 3 for a worker"
    seen = await shows(visitor, "/ui/limits", waiting, "1 at once 2 2 for the limit")
    assert "/ui/jobs?limitName=crm&amp;waitingFor=limit" in seen.html
    await shows(visitor, "/ui/limits?name=crm2", "a b 1 2 2 c 1 0 0")
    await shows(visitor, "/ui/limits/delete?name=crm", "holds back 5 due fires,")
    monkeypatch.setattr(rules, "FIRES", 2)
    await shows(visitor, "/ui/limits?name=crm2", "2 or more for the limit")
    release.set()


async def test_long_lists_come_in_pages(tw, visitor):
    names = "SELECT 'acme', 'n' || n{} FROM generate_series(100, 159) n"
    await tw.sql("INSERT INTO limits (tenant, name, concurrency) " + names.format(", 1"))
    await tw.sql("INSERT INTO holds (tenant, task) " + names.format(""))
    alert = ", 'http://127.0.0.1/', '{failed}', '{}', '1m', '5m'"
    columns = "tenant, name, target, kinds, labels, late_after, cooldown"
    await tw.sql(f"INSERT INTO alerts ({columns}) " + names.format(alert))
    for kind in ("limit", "alert", "hold"):
        found, following = [], [f"/ui/{kind}s"]
        while following:
            page = (await visitor.request("GET", following[0])).html
            found += re.findall(f'<tr id="{kind}-n([0-9]+)', page)
            following = re.findall('rel="next" href="([^"]*)', page)
        assert found == [str(n) for n in range(100, 160)]
    assert (await visitor.get("/ui/limits", nameContains="N15")).html.count("<tr id=") == 10
    sought = await visitor.get("/ui/holds", task="n150")
    assert 'id="hold-n150"' in sought.html
    assert "60 tasks are on hold" in sought.text


async def test_an_alerts_secret_is_neither_shown_nor_lost(tw, visitor, receiver):
    async def fail(attempt):
        return Outcome("FAILED", error="no", retry=False)

    target = f"{receiver.url}/services/{SECRET}?key={SECRET}"
    form = {"name": "on-call", "on": "failed", "labels": "team: a:b", "cooldown": "1h"}
    made = await follow(visitor, "/ui/alerts/new", **form, target=target)
    shown, seen = value(made, "target"), value(made, "seen")
    assert shown == f"{receiver.url}/services/********?********"
    half = await visitor.submit("/ui/alerts", **form, seen=seen, target=shown + "x")
    assert marked(half) == {"target"}
    await follow(visitor, "/ui/alerts", **form, seen=seen, target=shown, lateAfter="2m")
    assert await tw.get("/v1/alerts/on-call") == form | {
        "target": target,
        "on": ["failed"],
        "labels": {"team": "a:b"},
        "lateAfter": "2m",
    }

    await tw.executor({"mail": fail})
    await tw.create(type="mail", labels={"team": "a:b"})
    one = await shows(visitor, "/ui/alerts?name=on-call", "Cooling down", "Succeeded")
    assert SECRET not in one.html + (await visitor.get("/ui/alerts")).html
    assert "was deleted" in (await follow(visitor, "/ui/alerts/delete", name="on-call")).text
    assert await tw.all("/v1/alerts") == []


async def test_holds_are_put_on_and_lifted_and_show_on_every_page(tw, visitor):
    await tw.executor({"report": None})
    typo = await follow(visitor, "/ui/holds", task="reprot")
    assert "did you mean report?" in typo.text
    assert "already" in (await follow(visitor, "/ui/holds", task="reprot")).text
    for path in ("", "jobs", "jobs/absent", "new-job", "dead-letters", "tasks", "limits", "alerts"):
        assert "The task reprot is on hold" in (await visitor.get(f"/ui/{path}")).text, path

    assert "Hold every task?" in (await visitor.get("/ui/holds/all")).text
    held = (await visitor.submit("/ui/holds", task="*")).headers["Location"]
    await tw.create_many([{"type": "mail"}] * 3)
    await shows(visitor, held, "Every task is on hold", "3 fires")
    assert "still wait" in (await follow(visitor, "/ui/holds/lift", task="reprot")).text
    assert "was lifted" in (await follow(visitor, "/ui/holds/lift", task="*")).text
    assert "lifted already" in (await follow(visitor, "/ui/holds/lift", task="*")).text
    assert "every task is on" not in (await visitor.request("GET", held)).text
    assert await tw.all("/v1/holds") == []


async def test_a_reader_changes_nothing_and_another_tenant_sees_nothing(tw, stranger):
    await tw.put("/v1/limits/ours", {"rate": 1})
    await tw.put("/v1/alerts/ours", {"target": "http://127.0.0.1/"})
    await tw.put("/v1/holds/ours", {})
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    rival = await stranger().sign_in((await tw.tenant("rival")).key)
    for path in ("limits", "alerts", "holds", "limits?name=ours", "alerts?name=ours"):
        seen = await reader.request("GET", f"/ui/{path}")
        assert "ours" in seen.text
        assert not re.search('method="post"|/new|/delete', seen.html.partition("<main")[2])
        assert "ours" not in (await rival.get(f"/ui/{path.partition('?')[0]}")).text
    for path in ("limits", "limits/delete", "alerts", "alerts/delete", "holds", "holds/lift"):
        assert (await reader.submit(f"/ui/{path}", name="ours", task="ours")).status == 403
    for path in ("limits/delete", "alerts/delete", "holds/lift"):
        await rival.submit(f"/ui/{path}", name="ours", task="ours")
    for kind in ("limits", "alerts", "holds"):
        assert len(await tw.all(f"/v1/{kind}")) == 1
