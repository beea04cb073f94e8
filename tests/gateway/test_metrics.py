import asyncio
import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.aging import add_history, days_ago
from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.processes import CHECKOUT


async def scrape(tw):
    async with tw.http.get(f"{tw.url}/metrics") as reply:
        assert reply.content_type == "text/plain"
        families = text_string_to_metric_families(await reply.text())
    return [sample for family in families for sample in family.samples]


async def value(tw, name, **labels):
    (found,) = (
        s.value for s in await scrape(tw) if (s.name, s.labels) == (f"tickwheel_{name}", labels)
    )
    return found


async def reaches(tw, name, wanted, **labels):
    async def probe():
        return await value(tw, name, **labels) == wanted

    await eventually(probe)


async def test_starts_outcomes_and_lateness_are_counted_by_kind(tw, receiver):
    async def fail(attempt):
        return FAILURE

    await tw.executor({"mail": fail})
    await tw.create_many([{"target": receiver.url}] * 3)
    await tw.create(type="mail", maxRetries=1, backoff={"initial": "10ms"})
    await reaches(tw, "runs_total", 3, kind="webhook", status="SUCCEEDED")
    await reaches(tw, "runs_total", 2, kind="task", status="FAILED")
    assert await value(tw, "starts_total", kind="task") == 2
    assert await value(tw, "dead_letters_total", kind="task") == 1
    assert await value(tw, "dead_letters_total", kind="webhook") == 0
    assert await value(tw, "lateness_seconds_count", kind="task") == 1
    assert await value(tw, "lateness_seconds_bucket", kind="webhook", le="300.0") == 3
    assert await value(tw, "lateness_seconds_sum", kind="webhook") > 0


async def test_a_backlog_tells_no_worker_from_a_busy_one_and_clears(tw):
    release = asyncio.Event()

    async def slow(attempt):
        await release.wait()
        return SUCCESS

    await tw.create_many([{"type": "mail"}] * 40)
    await reaches(tw, "backlog", 40, kind="task", worker="none")
    assert await value(tw, "backlog_age_seconds", kind="task", worker="none") > 0

    await tw.executor({"mail": slow}, concurrency=2)
    await eventually(lambda: value(tw, "leases"))
    await reaches(tw, "backlog", 0, kind="task", worker="none")
    assert await value(tw, "backlog", kind="task", worker="live") > 0
    assert await value(tw, "executors") == 2

    release.set()
    await reaches(tw, "backlog", 0, kind="task", worker="live")
    await reaches(tw, "leases", 0)


async def test_an_expired_lease_is_counted(tw):
    executor = await tw.executor({"mail": lambda attempt: asyncio.Event().wait()}, lease=2)
    await tw.until(await tw.create(type="mail"), status="RUNNING")
    await executor.kill()
    await reaches(tw, "losses_total", 1, kind="task")


async def test_an_archive_that_cannot_be_written_shows(idle, tmp_path):
    await add_history(idle, days_ago(20))
    await idle.start_node(archive_url=tmp_path / "missing")
    await reaches(idle, "chore_failing", 1, chore="history")
    for name, wanted in {"janitor": 1, "buckets": 256, "nodes": 1, "nats_up": 1}.items():
        await reaches(idle, name, wanted)


async def test_tenants_tasks_and_hosts_add_no_series(tw, receiver):
    async def series():
        return {(sample.name, str(sample.labels)) for sample in await scrape(tw)}

    before = await series()
    other = await tw.tenant("other")
    await other.create(type="rare")
    await other.finished(await other.create(target=receiver.url))
    assert await series() == before


async def test_alert_rules_name_only_metrics_and_labels_that_exist(tw):
    samples = await scrape(tw)
    (group,) = yaml.safe_load((CHECKOUT / "deploy/prometheus-rules.yaml").read_text())["groups"]
    rules = [rule["expr"] for rule in group["rules"] if not rule["expr"].startswith("up{")]
    assert rules
    for rule in rules:
        selectors = re.findall(r"(tickwheel_\w+)(?:\{(.*?)\})?", rule)
        assert selectors, rule
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule))))
        for name, matchers in selectors:
            labels = [sample.labels for sample in samples if sample.name == name]
            assert labels, name
            assert grouped <= labels[0].keys(), rule
            for label, choices in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                assert set(choices.split("|")) <= {each[label] for each in labels}, rule


async def test_the_manual_lists_every_metric(tw):
    exposed = {re.sub(r"_(bucket|count|sum)$", "", sample.name) for sample in await scrape(tw)}
    listed = re.findall(
        r"^\| `(tickwheel_(?!worker_)\w+)`", (CHECKOUT / "docs/operations.md").read_text(), re.M
    )
    assert set(listed) == {name for name in exposed if name.startswith("tickwheel_")}
