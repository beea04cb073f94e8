import asyncio

import pytest

from tickwheel.actors import supervisor
from tickwheel.actors.supervisor import RESTART_BUDGET, CrashLoop, supervise
from tickwheel.domain.problems import Unavailable


@pytest.fixture
def pauses(monkeypatch):
    """The supervisor's pauses, noted and not waited for."""
    noted = []

    async def pause(seconds, wake):
        noted.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(supervisor, "pause", pause)
    return noted


class Flaky:
    """Raises each of its errors in a run of its own, and then ends the test."""

    def __init__(self, errors):
        self.errors, self.recovered = list(errors), asyncio.Event()

    async def run(self, stop):
        if self.errors:
            raise self.errors.pop(0)
        self.recovered.set()
        await stop.wait()


class Steady:
    def __init__(self, name, diary, wind_down=0):
        self.name, self.diary, self.wind_down = name, diary, wind_down

    async def run(self, stop):
        try:
            await stop.wait()
            self.diary.append(f"{self.name} told")
            await asyncio.sleep(self.wind_down)
        finally:
            self.diary.append(f"{self.name} ended")


async def test_a_stage_has_ended_before_the_next_is_told_to_stop():
    diary, stop = [], asyncio.Event()
    asyncio.get_running_loop().call_later(0.01, stop.set)
    await supervise([[Steady("a", diary, 0.05), Steady("b", diary)], [Steady("c", diary)]], stop)
    assert diary == ["a told", "b told", "b ended", "a ended", "c told", "c ended"]


async def test_a_crashed_actor_alone_restarts_after_growing_pauses(pauses, caplog):
    diary, flaky = [], Flaky([ValueError("boom")] * RESTART_BUDGET)
    await supervise([[flaky, Steady("a", diary)]], flaky.recovered)
    assert diary == ["a told", "a ended"]
    assert pauses == sorted(set(pauses))
    assert caplog.text.count("Flaky crashed") == len(pauses) == RESTART_BUDGET


async def test_one_crash_over_the_budget_ends_everything(pauses):
    diary, flaky = [], Flaky([ValueError("boom")] * (RESTART_BUDGET + 1))
    with pytest.raises(CrashLoop, match="Flaky crashed 9 times"):
        await supervise([[flaky], [Steady("a", diary)]], flaky.recovered)
    assert diary == ["a ended"]


async def test_old_crashes_are_forgiven(pauses, monkeypatch):
    monkeypatch.setattr(supervisor, "BUDGET_PERIOD", 0)
    flaky = Flaky([ValueError("boom")] * 3 * RESTART_BUDGET)
    await supervise([[flaky]], flaky.recovered)
    assert not flaky.errors


async def test_an_outage_is_no_crash_however_long_it_lasts(pauses, caplog):
    outage = Unavailable("away")
    flaky = Flaky([outage, ExceptionGroup("tasks", [outage])] * 50)
    await supervise([[flaky]], flaky.recovered)
    assert (len(pauses), caplog.text) == (100, "")


async def test_an_outage_does_not_hide_a_crash_beside_it(pauses):
    flaky = Flaky(ExceptionGroup("tasks", [Unavailable("away"), KeyError()]) for _ in range(20))
    with pytest.raises(CrashLoop):
        await supervise([[flaky]], flaky.recovered)
