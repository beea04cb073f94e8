"""A limit's `perKey`, held across two nodes and two executors."""

from collections import Counter, defaultdict
from datetime import timedelta

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import eventually
from tests.support.tasks import Task, no_fires_left, payloads, shows, time_of, waits_for


@pytest.fixture
async def cluster(tw):
    async def start(limit, **tasks):
        await tw.start_node()
        await tw.put("/v1/limits/mail", limit)
        for _ in range(2):
            await tw.executor(tasks)

    return start


def job(key, **fields):
    return {"type": "t", "limitName": "mail", "limitKey": key, "payload": key} | fields


async def runs_by_key(tw):
    keys = {job["jobId"]: job["limitKey"] for job in await tw.all("/v1/jobs")}
    runs = defaultdict(list)
    for run in await tw.all("/v1/runs"):
        runs[keys[run["jobId"]]].append(run)
    return runs


def most_at_once(runs):
    spans = [(time_of(run["startedAt"]), time_of(run["finishedAt"])) for run in runs]
    return max(sum(start <= at < end for start, end in spans) for at, _ in spans)


def shortest_window(runs, starts):
    """The least time in which there were more than so many starts."""
    times = sorted(time_of(run["startedAt"]) for run in runs)
    return min(later - earlier for earlier, later in zip(times, times[starts:], strict=False))


async def test_each_key_has_its_own_concurrency_across_tasks_and_priorities(tw, cluster):
    task = Task(held=True, takes=0.02)
    await cluster({"perKey": {"concurrency": 2}}, t=task, u=task)
    keys = ["a b", "a%20b", "a", "é\n😀", None]
    await tw.create_many(
        [job(key, type=t, priority=p) for key in keys for t in "tu" for p in (0, 1, 2)]
    )
    await task.started(10)
    await shows(tw, "limits", "mail", running=10, waiting=20)
    assert Counter(payloads(task)) == dict.fromkeys(keys, 2)

    task.release()

    await no_fires_left(tw)
    for runs in (await runs_by_key(tw)).values():
        assert [(run["status"], run["attempt"]) for run in runs] == [("SUCCEEDED", 1)] * 6
        assert most_at_once(runs) == 2


async def test_the_limits_own_concurrency_caps_all_keys_together(tw, cluster):
    task = Task(held=True, takes=0.02)
    await cluster({"concurrency": 3, "perKey": {"concurrency": 2}}, t=task)
    await tw.create_many([job(key) for key in "abcd" * 8])
    await task.started(3)

    task.release()

    await no_fires_left(tw)
    assert task.most_running == 3
    assert max(map(most_at_once, (await runs_by_key(tw)).values())) <= 2


async def test_no_window_exceeds_a_keys_rate_or_the_limits_own(tw, cluster):
    await cluster({"rate": 5, "per": "200ms", "perKey": {"rate": 3, "per": "500ms"}}, t=Task())

    await tw.create_many([job(key) for key in "abcd" * 10])

    await no_fires_left(tw)
    assert shortest_window(await tw.all("/v1/runs"), 5) >= timedelta(milliseconds=200)
    for runs in (await runs_by_key(tw)).values():
        assert len(runs) == 10
        assert shortest_window(runs, 3) >= timedelta(milliseconds=500)


async def test_a_full_key_says_so_and_delays_no_other_key_limit_or_tenant(tw, cluster):
    await cluster(once := {"perKey": {"rate": 1, "per": "1h"}}, t=Task())
    other = await tw.tenant("other")
    await other.put("/v1/limits/mail", once)
    await tw.put("/v1/limits/fax", once)
    await tw.finished(await tw.create(**job("a")))
    stuck, *_ = await tw.create_many([job("a")] * 200)

    for api, free in ((tw, job("b")), (tw, job("a", limitName="fax")), (other, job("a"))):
        assert (await api.finished(await api.create(**free)))["status"] == "SUCCEEDED"

    assert (await waits_for(tw, stuck, "limit"))["waitingFor"] == "limit"
    await shows(tw, "limits", "mail", running=0, waiting=200)
    await shows(tw, "tasks", "t", backlog=200, ready=0)
    report = await tickwheel(tw.url, tw.key, "jobs", "show", stuck["jobId"])
    assert report.stdout.splitlines()[:2] == [
        "Waiting for the limit `mail`",
        "  The limit `mail` is used up for this job's key. It allows each key 1 start in 1h,"
        " and has 0 running. The job's key is `a`.",
    ]


async def test_a_keys_rate_outlasts_a_restart(tw):
    await tw.executor({"t": Task()})
    await tw.put("/v1/limits/mail", {"perKey": {"rate": 1, "per": "1h"}})
    await tw.finished(await tw.create(**job("a")))
    await tw.stop_nodes()
    await tw.start_node()

    stuck, free = await tw.create_many([job("a"), job("b")])

    await tw.finished(free)
    assert (await waits_for(tw, stuck, "limit"))["attempts"] == 0


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"rate": 1, "per": "100ms"}])
async def test_keys_take_turns_at_what_they_share(tw, limit):
    await tw.put("/v1/limits/mail", limit | {"perKey": {"concurrency": 5}})
    for key in "abc":
        await tw.create_many([job(key)] * 100)

    await tw.executor({"t": (task := Task(takes=0.02))})

    await task.started(30)
    turns = Counter(payloads(task)[:30])
    assert min(turns[key] for key in "abc") >= 7


async def test_many_keys_need_no_set_up(tw, cluster):
    await cluster({"perKey": {"concurrency": 1, "rate": 1, "per": "1h"}}, t=(task := Task()))

    await tw.create_many([job(f"customer-{n}") for n in range(1000)] * 2)

    await task.started(1000)
    await shows(tw, "limits", "mail", running=0, waiting=1000)
    assert len(set(payloads(task))) == len(task.attempts) == 1000


async def test_an_edit_of_the_key_or_the_limit_takes_effect_on_what_waits(tw, cluster):
    await cluster({"perKey": {"concurrency": 1}}, t=(task := Task(held=True)))
    await tw.create(**job("a"))
    await task.started()
    moved, *_ = await tw.create_many([job("a")] * 5)
    await waits_for(tw, moved, "limit")

    await tw.patch(f"/v1/jobs/{moved['jobId']}", {"limitKey": "b"})
    await tw.until(moved, status="RUNNING")
    await tw.put("/v1/limits/mail", {"perKey": {"concurrency": 2}})
    await shows(tw, "limits", "mail", running=3, waiting=3)
    await tw.put("/v1/limits/mail", {"concurrency": 4})
    await shows(tw, "limits", "mail", running=4, waiting=2)
    await tw.delete("/v1/limits/mail")

    await eventually(lambda: task.running == 6)


async def test_what_only_lacks_a_slot_is_ready(tw):
    await tw.executor({"t": (task := Task(held=True))}, concurrency=1)
    await tw.put("/v1/limits/mail", {"perKey": {"concurrency": 1}})
    await tw.create(**job("a"))
    await task.started()

    await tw.create_many([job("a")] * 5 + [job("b")] * 5)
    plain = await tw.create_many([{"type": "t"}] * 20)

    # With a slot for each, the plain ones would start, and one of `b`.
    await shows(tw, "tasks", "t", running=1, backlog=30, ready=21)
    await shows(tw, "limits", "mail", running=1, waiting=9)
    assert (await waits_for(tw, plain[-1], "capacity"))["waitingFor"] == "capacity"
