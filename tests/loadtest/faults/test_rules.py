"""The checker passes a sound history, and fails when that history is spoiled in any one way."""

from datetime import UTC, datetime

import pytest
from msgspec import Raw
from msgspec.structs import replace

from loadtest.faults.__main__ import report
from loadtest.faults.evidence import (
    HELD_TASK,
    RANKED,
    Cap,
    Change,
    Evidence,
    Exit,
    Fault,
    Held,
    JobState,
    Order,
    Phase,
    Receipt,
    Times,
    Work,
)
from loadtest.faults.figures import figures
from loadtest.faults.rules import RULES, check
from tickwheel.domain.models import After, DeadLetter, Run

LOST, EARLY, OUTCOME, AGREE, FENCES, CHANGES, RECURRING, REPEATS, *_REST = RULES
BUSY, STUCK, DEAD, OVERLAP, LIMITS, KEYS, HOLDS, LIFTED, FOLLOWERS, WHEN, CRASH = _REST
EXECUTOR_LOST = {"status": "TIMED_OUT", "error_code": "executor_lost"}
AFTER = {"status": "SKIPPED", "error_code": "after"}


def instant(seconds):
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class History:
    """Jobs are named by what they show. All are created at 90 s and first due at 100 s."""

    def __init__(self):
        self.evidence = Evidence(limits={"one": Cap(concurrency=1), "slow": Cap(rate=1, per=2)})
        self.fence = 0

        self.job("plain")
        self.run("plain", 100, 100.5)
        self.job("crashed")
        self.run("crashed", 100, 100, 107, pid=7, **EXECUTOR_LOST)
        self.run("crashed", 100, 108)
        self.evidence.faults.append(Fault("kill-worker", "worker-0", 101, 102, [7]))
        self.job("failing", status="FAILED", failures=9)
        self.run("failing", 100, 100, status="FAILED")
        self.run("failing", 100, 101, status="FAILED")
        self.bury("failing")
        self.job("cancelled", Change("cancel", 98, 99), status="CANCELLED")
        self.job("paused", Change("pause", 98, 99), Change("resume", 103, 104))
        self.run("paused", 100, 103.5)
        self.job("edited", Change("edit", 98, 99, edition=1))
        self.run("edited", 100, 100)
        self.job("moved", Change("reschedule", 98, 99, Times(105_000)))
        self.run("moved", 105, 105)
        self.job("skipping", step=1000, overlap="skip")
        self.run("skipping", 100, 100, 102.5)
        self.run("skipping", 101, None, 102, status="SKIPPED", error_code="overlap", count=2)
        self.run("skipping", 103, 103)
        self.job("queueing", step=2000, overlap="queue")
        self.run("queueing", 100, 100, 103)
        self.run("queueing", 102, 103, 104)
        for limit in self.evidence.limits:
            for n in range(2):
                self.job(f"{limit}-{n}", limit=limit)
                self.run(f"{limit}-{n}", 100, 100 + 2 * n, 101 + 2 * n)
        for limit, cap in list(self.evidence.limits.items()):
            self.evidence.limits[f"{limit}-each"] = Cap(per_key=cap)
            for key in ("a", None):
                for n in range(2):
                    self.job(f"{limit}-{key}-{n}", limit=f"{limit}-each", key=key)
                    self.run(f"{limit}-{key}-{n}", 100, 100 + 2 * n, 101 + 2 * n)
        self.evidence.limits[RANKED] = Cap(concurrency=1)
        for n, priority in enumerate((10, -10, 0)):
            self.job(f"ranked-{n}", limit=RANKED, priority=priority)
            self.run(f"ranked-{n}", 100, 100 + n)
        self.evidence.holds.append(Held(HELD_TASK, 98, 99, 115, 116))
        self.job("held", task=HELD_TASK)
        self.run("held", 100, 116.25)
        self.job("busy", hog="busy")
        self.run("busy", 100, 100, 110, pid=40)
        self.job("beside-busy")
        self.run("beside-busy", 100, 100, 110, pid=40)
        self.job("stuck", hog="stuck", failures=1)
        self.run("stuck", 100, 120, 132, pid=41, status="TIMED_OUT", error_code="timeout")
        self.run("stuck", 100, 133, pid=41)
        self.job("beside-stuck", failures=1)
        self.run(
            "beside-stuck", 100, 121, 132, pid=41, status="TIMED_OUT", error_code="interrupted"
        )
        self.run("beside-stuck", 100, 133, pid=41)
        self.job("poison", status="FAILED", poison=True)
        self.job("neighbour")
        for n in range(5):
            self.run("poison", 100, 100 + n, pid=20 + n, **EXECUTOR_LOST)
            self.evidence.exits.append(Exit("worker-1", 20 + n, -9))
        self.bury("poison")
        self.run("neighbour", 100, 100, pid=20, **EXECUTOR_LOST)
        self.run("neighbour", 100, 101)
        self.job("merge", after=After(["plain", "crashed"], "succeeded"))
        self.run("merge", 108.5, 109)
        self.job(
            "unrun",
            status="FAILED",
            task=HELD_TASK,
            after=After(["failing", "cancelled"], "succeeded"),
        )
        self.run("unrun", 101.5, None, 102, **AFTER)
        self.job("clean-up", after=After(["unrun"], "failed"))
        self.run("clean-up", 102, 103)

    def job(
        self,
        name,
        *changes,
        step=None,
        status="SUCCEEDED",
        overlap="allow",
        limit=None,
        key=None,
        priority=0,
        task="work",
        after=None,
        **work,
    ):
        work = Work(len(self.evidence.orders), **work)
        created = Change("create", 90, 90, Times(100_000, step, step and 103_250))
        self.evidence.orders.append(
            Order(name, work, [created, *changes], 1, overlap, limit, key, priority, after)
        )
        edition = max(change.edition for change in (created, *changes))
        self.evidence.jobs.append(JobState(name, status, replace(work, edition=edition), task))

    def run(
        self, job, due, start, end=None, *, pid=1, status="SUCCEEDED", error_code=None, count=1
    ):
        self.fence += 1
        fire, fence = f"{job}@{due}", start and self.fence
        attempt = 1 + sum(run.fire_id == fire for run in self.evidence.runs)
        self.evidence.runs.append(
            Run(
                str(self.fence), fire, job, self.state(job).type, status, attempt, instant(due),
                instant(start), instant(end or start + 0.5), f"host-{pid}-abc", fence, Raw(b"null"),
                False, None, error_code, count, "",
            )
        )  # fmt: skip
        if start:
            work = self.state(job).payload
            self.evidence.receipts.append(Receipt(fire, fence, attempt, start + 0.1, work))

    def bury(self, job):
        letter = DeadLetter(f"{job}@100", job, None, "work", *[instant(100)] * 2, 2, None, None)
        self.evidence.dead_letters.append(letter)

    def state(self, job):
        return next(state for state in self.evidence.jobs if state.job_id == job)

    def runs(self, job):
        return [run for run in self.evidence.runs if run.job_id == job]

    def receipt(self, job, **changes):
        """Changes the job's last receipt, and gives it."""
        receipts = self.evidence.receipts
        n = max(n for n, receipt in enumerate(receipts) if receipt.fire_id.startswith(f"{job}@"))
        receipts[n] = replace(receipts[n], **changes)
        return receipts[n]

    def forget(self, job):
        """Takes out the job's last run and its receipt."""
        self.evidence.runs.remove(self.runs(job)[-1])
        self.evidence.receipts.remove(self.receipt(job))

    def redo(self, job, *run, **fields):
        self.forget(job)
        self.run(job, *run, **fields)

    def refence(self, job, fence):
        self.runs(job)[-1].fence_token = fence
        self.receipt(job, fence=fence)

    def overtake(self):
        self.forget("queueing")
        self.redo("queueing", 102, 102)
        self.run("queueing", 100, 103)

    def take_neighbour_along(self):
        self.forget("neighbour")
        for n in range(1, 5):
            self.run("neighbour", 100, 100 + n, pid=20 + n, **EXECUTOR_LOST)
        self.bury("neighbour")


SPOILED = {
    "a job is gone": (LOST, lambda h: h.evidence.jobs.remove(h.state("plain"))),
    "a job never ran": (LOST, lambda h: h.forget("plain")),
    "a job is stuck": (LOST, lambda h: setattr(h.state("plain"), "status", "CLAIMED")),
    "a job cancelled itself": (LOST, lambda h: setattr(h.state("plain"), "status", "CANCELLED")),
    "an edit is gone": (LOST, lambda h: setattr(h.state("edited"), "payload", Work(99))),
    "a job was created twice": (
        LOST,
        lambda h: h.evidence.jobs.append(replace(h.state("plain"), job_id="twin")),
    ),
    "a start is early": (EARLY, lambda h: h.redo("plain", 100, 99.999)),
    "a later occurrence is early": (EARLY, lambda h: h.redo("skipping", 103, 102.9)),
    "a fire succeeded twice": (OUTCOME, lambda h: h.run("plain", 100, 102)),
    "a success is also a dead letter": (OUTCOME, lambda h: h.bury("plain")),
    "a fire ran after its success": (
        OUTCOME,
        lambda h: h.run("plain", 100, 102, pid=7, **EXECUTOR_LOST),
    ),
    "a failure vanished": (OUTCOME, lambda h: h.evidence.dead_letters.pop(0)),
    "a lost attempt was not retried": (OUTCOME, lambda h: h.forget("crashed")),
    "a run never ended": (OUTCOME, lambda h: h.redo("plain", 100, 100, status="RUNNING")),
    "a success never arrived": (AGREE, lambda h: h.evidence.receipts.remove(h.receipt("plain"))),
    "an attempt arrived twice": (AGREE, lambda h: h.evidence.receipts.append(h.receipt("plain"))),
    "an attempt has no run": (AGREE, lambda h: h.evidence.runs.remove(h.runs("crashed")[0])),
    "an attempt has another number": (AGREE, lambda h: h.receipt("plain", attempt=2)),
    "an attempt arrived after its end": (AGREE, lambda h: h.receipt("plain", at=200)),
    "a failure counts as a success": (
        AGREE,
        lambda h: h.receipt("plain", work=Work(0, failures=1)),
    ),
    "a fence fell": (FENCES, lambda h: h.refence("crashed", 0)),
    "a fence was used again": (FENCES, lambda h: h.refence("edited", 1)),
    "two fences were current": (FENCES, lambda h: h.redo("crashed", 100, 106, 108)),
    "a cancelled job ran": (CHANGES, lambda h: h.run("cancelled", 100, 100)),
    "a paused job ran": (CHANGES, lambda h: h.redo("paused", 100, 100)),
    "the old payload came": (CHANGES, lambda h: h.receipt("edited", work=Work(5))),
    "the old time fired": (CHANGES, lambda h: h.run("moved", 100, 100)),
    "a schedule stopped": (RECURRING, lambda h: h.forget("skipping")),
    "a schedule left a gap": (RECURRING, lambda h: setattr(h.runs("skipping")[1], "count", 1)),
    "a schedule forked": (RECURRING, lambda h: h.run("queueing", 102.5, 105)),
    "a skipped occurrence ran": (RECURRING, lambda h: h.run("skipping", 102, 105)),
    "a repeat had no fault": (REPEATS, lambda h: h.evidence.faults.clear()),
    "the fault hit another": (REPEATS, lambda h: setattr(h.runs("crashed")[0], "worker_id", "-8-")),
    "the fault came later": (
        REPEATS,
        lambda h: setattr(h.evidence, "faults", [Fault("kill-worker", "", 120, 121, [7])]),
    ),
    "a busy worker lost its own lease": (
        BUSY,
        lambda h: h.redo("busy", 100, 100, 107, pid=40, **EXECUTOR_LOST),
    ),
    "a busy worker lost a neighbour's": (
        BUSY,
        lambda h: h.redo("beside-busy", 100, 100, 107, pid=40, **EXECUTOR_LOST),
    ),
    "a stuck task ran on": (STUCK, lambda h: setattr(h.runs("stuck")[0], "status", "RUNNING")),
    "a stuck task's neighbour was lost": (
        REPEATS,
        lambda h: setattr(h.runs("beside-stuck")[0], "error_code", "executor_lost"),
    ),
    "a dead letter had retries left": (DEAD, lambda h: h.forget("failing")),
    "a retry too many": (DEAD, lambda h: h.run("failing", 100, 103, status="FAILED")),
    "a neighbour was taken along": (DEAD, History.take_neighbour_along),
    "fires overlapped": (OVERLAP, lambda h: h.redo("queueing", 102, 102)),
    "a queue was overtaken": (OVERLAP, History.overtake),
    "a skip had no cause": (OVERLAP, lambda h: h.evidence.runs.remove(h.runs("skipping")[0])),
    "too many ran at once": (LIMITS, lambda h: h.redo("one-1", 100, 100.5)),
    "too many started": (LIMITS, lambda h: h.redo("slow-1", 100, 101.9)),
    "too many of a key ran at once": (KEYS, lambda h: h.redo("one-a-1", 100, 100.5)),
    "too many of a key started": (KEYS, lambda h: h.redo("slow-a-1", 100, 101.9)),
    "jobs without a key had no limit": (KEYS, lambda h: h.redo("one-None-1", 100, 100.5)),
    "a held task started": (HOLDS, lambda h: h.redo("held", 100, 114.9)),
    "a retry started while all was held": (
        HOLDS,
        lambda h: h.evidence.holds.append(Held("*", 107, 107.5, 109, 110)),
    ),
    "a held job still waits": (LIFTED, lambda h: setattr(h.state("held"), "status", "SCHEDULED")),
    "a held job was given up": (LIFTED, lambda h: h.forget("held")),
    "a follower is early": (FOLLOWERS, lambda h: h.redo("merge", 108, 108.4)),
    "a follower came before a skip": (FOLLOWERS, lambda h: h.redo("clean-up", 101, 101.9)),
    "a follower overtook a job": (
        FOLLOWERS,
        lambda h: setattr(h.state("plain"), "status", "PAUSED"),
    ),
    "a follower is doubled": (FOLLOWERS, lambda h: h.run("merge", 110, 110)),
    "a follower is left waiting": (FOLLOWERS, lambda h: h.forget("merge")),
    "a follower was skipped in vain": (WHEN, lambda h: h.redo("merge", 109, None, 109, **AFTER)),
    "a follower ran after a failure": (
        WHEN,
        lambda h: setattr(h.state("plain"), "status", "FAILED"),
    ),
    "a skip hid a failure": (WHEN, lambda h: setattr(h.state("unrun"), "status", "CANCELLED")),
    "a node exited": (CRASH, lambda h: h.evidence.exits.append(Exit("node-0", 3, 1))),
    "an actor crashed": (CRASH, lambda h: h.evidence.errors.append("Owner crashed")),
}


def test_a_sound_history_passes(capsys):
    assert report(History().evidence) == 0
    assert capsys.readouterr().out.count(" held") == len(RULES)


@pytest.mark.parametrize("how", SPOILED)
def test_a_spoiled_history_breaks_its_rule(how, capsys):
    history, (rule, spoil) = History(), SPOILED[how]
    spoil(history)
    assert check(history.evidence)[rule]
    assert report(history.evidence) == 1
    assert f"Broken: {rule}" in capsys.readouterr().out


def test_every_rule_is_shown_to_fail():
    assert {rule for rule, _ in SPOILED.values()} == set(RULES)


def test_a_delay_lasts_until_the_attempt_that_succeeded():
    evidence = History().evidence
    evidence.phases = [Phase("rolling", 99, 110), Phase("takeover", 200, 210)]
    measured = {figure.name: figure.value for figure in figures(evidence)}
    assert measured["rolling restart: worst lateness"] == "8.10 s"
    assert measured["rolling restart: repeats"] == "7"
    assert "node killed or frozen: longest delay" not in measured


def storm_figures(*holds):
    evidence = History().evidence
    evidence.phases = [Phase("storm", 99, 120)]
    evidence.holds += holds
    return {figure.name: figure.value for figure in figures(evidence)}


def test_a_delay_leaves_out_what_a_hold_caused():
    assert storm_figures()["storm: longest delay"] == "8.10 s"
    assert storm_figures(Held("*", 104, 105, 106, 107))["storm: longest delay"] == "5.10 s"
    assert "storm: longest delay" not in storm_figures(Held("*", 99, 99, 109, 109))


def after_faults(*faults, holds=(), task="work"):
    """Of a fire that is due at 100 s and arrives at 200.1 s."""
    history = History()
    history.job("late", task=task)
    history.run("late", 100, 200)
    history.evidence.faults += faults
    history.evidence.holds += holds
    measured = {figure.name: figure.value for figure in figures(history.evidence)}
    return measured["longest delay after a fire's last fault"]


def test_a_delay_is_also_measured_from_the_end_of_the_last_fault():
    outage = Fault("crash-postgres", "postgres", 140, 150, [])
    assert after_faults(outage) == "50.10 s"
    assert after_faults(outage, Fault("kill-node", "node-0", 141, 142, [])) == "50.10 s"
    assert after_faults(outage, Fault("kill-node", "node-0", 201, 202, [])) == "50.10 s"
    assert after_faults(outage, holds=[Held("*", 145, 145, 160, 160)]) == "40.10 s"


def test_only_a_fault_that_could_stop_a_fire_is_its_last():
    kill = Fault("kill-worker", "worker-0", 140, 150, [])
    assert after_faults(kill) == "50.10 s"
    assert after_faults(kill, task="webhook") == "100.10 s"
    assert after_faults(kill, Fault("step-clock", "node-0", 170, 171, [])) == "50.10 s"
    # From the end of the stuck task's run, at 132 s.
    assert after_faults(Fault("stuck-task", "workers", 170, 171, [])) == "68.10 s"


def test_a_skip_is_excused_by_a_start_that_a_change_may_have_taken_back():
    def breaches(*changes):
        history = History()
        history.job("regranted", *changes, step=1000, overlap="skip")
        history.run("regranted", 100, 110)
        history.run("regranted", 101, None, 101, status="SKIPPED", error_code="overlap")
        return check(history.evidence)[OVERLAP]

    assert breaches()
    assert breaches(Change("pause", 98, 99), Change("resume", 99, 100))
    assert not breaches(Change("pause", 105, 106), Change("resume", 107, 108))


def test_priorities_and_lifted_holds_have_figures():
    assert storm_figures()["pairs that started by priority"] == "2 of 3"
    assert storm_figures()["hold lifted: median wait"] == "0.25 s"
