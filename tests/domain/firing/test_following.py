import random
from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.domain.firing.following import Countdown, Ended, Follower

NOW = datetime(2030, 1, 1, tzinfo=UTC)
JOB = "0190a000-0000-7000-8000-000000000000"
S, F, C = "SUCCEEDED", "FAILED", "CANCELLED"


def follower(job_id=JOB, condition="succeeded", awaited=1, **fields):
    usual = {"not_before": NOW, "lane": "acme t  ", "paused": False, "deadline": None}
    usual |= {"overlap": "allow", "followed": True, "has_fires": False}
    return Follower(job_id, condition, awaited, S, None, **usual | fields)


def fate(one):
    return "waits" if one.awaited else "runs" if one.runs else one.skipped_as


@pytest.mark.parametrize(
    ("endings", "succeeded", "failed"),
    [
        ([S, S], "runs", C),
        ([S, F], F, "runs"),
        ([C, S], C, C),
        ([F, C], F, "runs"),
        ([C, F], F, "runs"),
    ],
)
def test_the_endings_decide_once_all_are_in(endings, succeeded, failed):
    for condition, expected in (("succeeded", succeeded), ("failed", failed), ("finished", "runs")):
        one = follower(condition=condition, awaited=2)
        one.count("a", Ended(endings[0], NOW))
        assert fate(one) == "waits"
        one.count("b", Ended(endings[1], NOW))
        assert fate(one) == expected


@pytest.mark.parametrize(("own", "free"), [(0, 60), (90, 90)])
def test_it_is_due_at_its_own_time_or_the_last_ending_and_its_deadline_counts_from_then(own, free):
    deadline = timedelta(seconds=5)
    one = follower(awaited=2, not_before=NOW + timedelta(seconds=own), deadline=deadline)
    one.count("a", Ended(S, NOW + timedelta(seconds=60)))
    one.count("b", Ended(S, NOW + timedelta(seconds=30)))

    fire, at = one.fire(), NOW + timedelta(seconds=free)

    assert (fire.scheduled_for, fire.due_at, fire.start_by) == (at, at, at + deadline)


def test_its_fire_never_has_the_time_of_a_trigger():
    assert follower(not_before=NOW.replace(microsecond=7)).fire().scheduled_for.microsecond == 8


def test_a_link_that_is_read_twice_counts_once():
    countdown = Countdown({"a": Ended(S, NOW)}, NOW)
    countdown.count([("a", follower(awaited=2)), ("a", follower(awaited=2))])
    countdown.count([("a", follower(awaited=2))])
    assert countdown.followers[JOB].awaited == 1


def test_a_skipped_follower_with_a_triggered_fire_has_not_ended():
    countdown = Countdown({"a": Ended(F, NOW)}, NOW)
    countdown.count([("a", follower("b", has_fires=True)), ("b", follower("c"))])
    assert (list(countdown.followers), countdown.passing_it_on()) == (["b"], [])


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_in_any_order_ends_as_it_would_job_by_job(seed):
    chance = random.Random(seed)
    ended = {f"root-{n}": chance.choice([S, F, C]) for n in range(3)}
    countdown = Countdown({job: Ended(status, NOW) for job, status in ended.items()}, NOW)
    jobs, links, expected = list(ended), [], {}
    for job in map(str, range(40)):
        before = chance.sample(jobs, chance.randint(1, 2))
        when = chance.choice(["succeeded"] * 4 + ["failed", "finished"])
        links += [(other, follower(job, when, len(before))) for other in before]
        jobs.append(job)
        seen = [ended.get(other) for other in before]
        if None in seen:
            continue
        if {"succeeded": set(seen) == {S}, "failed": F in seen, "finished": True}[when]:
            expected[job] = "runs"
        else:
            expected[job] = ended[job] = F if F in seen else C
    chance.shuffle(links)

    countdown.count(links)

    assert {job: fate(f) for job, f in countdown.followers.items() if not f.awaited} == expected
