"""What runs when, on the pretend clock."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tickwheel import Client, Fail, JobFailed, Snooze, TickwheelError, Worker
from tickwheel.domain.problems import Invalid
from tickwheel.testing import fake

START = datetime(2027, 1, 31, 12, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def tickwheel_worker():
    return Worker(name="shop")


@pytest.fixture
def worker(tickwheel_worker):
    return tickwheel_worker


@pytest.fixture
def jobs(tickwheel_jobs):
    return tickwheel_jobs


@pytest.fixture
def echo(worker):
    return worker.task("echo")(lambda payload=None: payload)


def test_the_workers_schedules_run_through_a_clock_change(worker):
    @worker.task(cron="30 2 * * *", timezone="Europe/Berlin")
    def nightly(ctx):
        return f"{ctx.started_at.astimezone(BERLIN):%H:%M}"

    with fake(worker, start=datetime(2027, 3, 1, tzinfo=BERLIN)) as jobs:
        assert (jobs.created, jobs.run_due()) == ([], [])
        assert [run.result for run in jobs.advance("1mo")] == (
            ["02:30"] * 27 + ["03:00"] + ["02:30"] * 3
        )
        assert jobs.now == datetime(2027, 4, 1, tzinfo=BERLIN)
        Client().pause("shop.nightly")
        assert jobs.advance("3d") == []
        assert Client().resume("shop.nightly").last_run.count == 3
        assert len(jobs.advance("1d")) == 1


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("1mo", START.replace(month=2, day=28)),
        ("1y", START.replace(year=2028)),
        ("1d2h", START + timedelta(hours=26)),
        (0.25, START + timedelta(seconds=0.25)),
        (timedelta(0), START),
        (START + timedelta(days=3), START + timedelta(days=3)),
    ],
)
def test_the_clock_moves_as_told(worker, by, expected):
    with fake(worker, start="2027-01-31T13:00:00+01:00") as jobs:
        jobs.advance(by)
        assert jobs.now == expected


@pytest.mark.parametrize("by", ["soon", "1mo2d", -1, None, START.replace(year=2000), "1000y"])
def test_the_clock_refuses_what_is_no_way_forward(jobs, by):
    with pytest.raises(Invalid):
        jobs.advance(by)


def test_retries_keep_the_backoff_without_its_spread(worker, jobs):
    worker.task("broken", max_retries=3)(lambda: 1 / 0).enqueue()
    start = jobs.now

    assert [(run.started_at - start).seconds for run in jobs.advance("1h")] == [0, 5, 20, 65]
    assert [type(error) for error in jobs.errors] == [ZeroDivisionError] * 4


def test_of_what_is_due_the_higher_priority_runs_first(jobs, echo):
    for payload, priority, delay in (("c", 0, 0), ("e", 9, 1), ("a", 5, 0), ("d", 0, 0)):
        echo.enqueue(payload, priority=priority, delay=delay)
    Client().update(echo.enqueue("b", priority=-5), priority=1)

    assert [job.payload for job in jobs.created] == list("ceadb")
    assert [run.result for run in jobs.advance(1)] == list("abcde")
    assert {job.status for job in jobs.created} == {"SUCCEEDED"}


def test_a_wait_spends_pretend_time(worker, jobs, echo):
    start, handle = jobs.now, echo.enqueue("hi", after=echo.enqueue(delay="30d"))
    with pytest.raises(TimeoutError, match=r"after 30 s .* has not finished"):
        handle.result(timeout=30)
    assert Client().get(handle, wait=30).status == "SCHEDULED"
    assert jobs.now - start == timedelta(minutes=1)
    assert handle.result() == "hi"
    assert jobs.now - start == timedelta(days=30)

    @worker.task
    def refuses():
        raise Fail("no")

    with pytest.raises(JobFailed):
        refuses.enqueue().result()


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"type": "echo", "paused": True}, "is PAUSED"),
        ({"type": "echo", "every": "1h"}, "is SCHEDULED"),
        ({"type": "ecko"}, "no live worker offers `ecko`"),
        ({"target": "http://127.0.0.1:9"}, "offers `webhook`"),
    ],
)
def test_a_wait_that_would_never_end_raises_at_once(jobs, echo, options, why):
    echo.enqueue(every="1s")
    start = jobs.now
    with pytest.raises(TimeoutError, match=why):
        Client().wait(Client().create(**options))
    assert jobs.now == start


@pytest.mark.parametrize("task", ["snoozes", "breeds", "ticks"])
def test_what_goes_on_for_ever_ends_with_an_error(worker, jobs, task):
    @worker.task
    def snoozes():
        raise Snooze(0)

    @worker.task
    def breeds():
        breeds.enqueue()

    worker.task("ticks")(lambda: None)
    jobs.max_runs = 50
    Client().create(task, every="1s" if task == "ticks" else None)
    with pytest.raises(RuntimeError, match=f"50 of them of `{task}`.*max_runs"):
        jobs.advance("1y")


def test_tasks_that_wait_for_each_other_for_ever_fail(worker, jobs):
    @worker.task(max_retries=0)
    def deeper():
        return deeper.enqueue().result()

    with pytest.raises(JobFailed):
        deeper.enqueue().result()
    assert "deep" in str(jobs.errors[0])


def test_a_long_chain_is_skipped_to_its_end_and_listed_in_pages(jobs, echo):
    first = last = echo.enqueue(delay="1h")
    for _ in range(1100):
        last = echo.enqueue(after=last)
    Client().cancel(first)

    assert [job.job_id for job in Client().jobs(status="CANCELLED")][::-1] == [
        job.job_id for job in jobs.created
    ]
    assert [run.error_code for run in Client().runs(last)] == ["after"]


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.trigger("job"),
        lambda client: client.stats(),
        lambda client: client.erase("job"),
        lambda client: list(client.runs()),
        lambda client: list(client.dead_letters()),
        lambda client: list(client.jobs(failing=False)),
    ],
)
def test_what_is_not_simulated_says_so(jobs, call):
    with pytest.raises(TickwheelError, match="the fake does not simulate") as raised:
        call(Client())
    assert raised.value.code == "not_simulated"


def test_it_starts_if_a_worker_would(worker):
    worker.task("over", every="1h", end_at="2020-01-01T00:00:00Z")(lambda: None)
    with fake(worker) as jobs:
        assert jobs.advance("1d") == []
    worker.task("two")(lambda first, second: None)
    with pytest.raises(Invalid, match="nothing for `second`"), fake(worker):
        pass
