"""The order in which lanes are served, and that those which wait cost nothing and are not lost."""

import random
from collections import Counter

import pytest

from tests.domain.claiming.rounds import Rounds, lane
from tickwheel.domain.claiming import due_lanes
from tickwheel.domain.firing.lanes import HUGE, lane_of


def run_dry(rounds):
    while rounds.claim():
        rounds.end_all()


def test_a_tenants_higher_priority_goes_first_and_moves_it_ahead_of_no_other():
    rounds = Rounds((1, "x", "y"))
    low, high, other = lane("a", "x", priority=-1), lane("a", "y", priority=5), lane("b", "x")
    rounds.add([low, high, other], 3)

    run_dry(rounds)

    assert rounds.order == [high, other] * 3 + [low] * 3


def test_a_lower_priority_of_another_task_is_not_claimed_ahead_beside_a_higher_one():
    rounds = Rounds((2, "x", "y"))
    low, high = lane(task="x"), lane(task="y", priority=1)
    rounds.add([low, high], 20)
    while rounds.pending[high]:
        rounds.claim()
        assert rounds.leased[low] == 0 or rounds.leased.total() <= 2
        rounds.end(high)

    assert rounds.claim()[low] > 2


def test_a_blocked_higher_priority_does_not_hold_up_a_lower_one():
    rounds = Rounds((10, "t"))
    rounds.limits["l"] = 1, None
    urgent = lane(limit="l", priority=9)
    rounds.add([urgent, lane(), lane(task="nobody", priority=9)], 100)

    assert rounds.claim() == {urgent: 1, lane(): 9}


@pytest.mark.parametrize("keys", [2, 3, 6, 100])
@pytest.mark.parametrize("concurrency", [1, 2])
def test_keys_take_turns_at_a_limit(keys, concurrency):
    rounds = Rounds((32, "t"))
    rounds.limits["l"] = concurrency, None
    rounds.add([lane(limit="l", key=str(n)) for n in range(keys)], 10)

    run_dry(rounds)

    assert len(rounds.order) == keys * 10
    for served in range(keys, keys * 10, keys):
        counts = Counter(rounds.order[:served])
        assert max(counts.values()) - min(counts.values()) <= 1


def test_many_keys_count_as_one_against_a_job_without_a_limit():
    rounds = Rounds((2, "t"))
    rounds.add([*(lane(limit="l", key=str(n)) for n in range(1000)), lane()])

    assert lane() in rounds.claim()


@pytest.mark.parametrize("shape", ["limits", "keys", "one limit"])
def test_lanes_that_are_parked_are_not_looked_at(shape):
    rounds = Rounds((100_000, "t"))
    names = [f"l{n}" if shape == "limits" else "l" for n in range(2000)]
    rounds.limits = dict.fromkeys(names, (None, 1) if shape == "keys" else (1, None))
    rounds.add([lane(limit=name, key=str(n)) for n, name in enumerate(names)], 2)
    rounds.claim()
    rounds.looked_at = 0

    for _ in range(20):
        rounds.add([lane()])
        rounds.end(next(iter(rounds.leased)))
        assert rounds.claim()[lane()] == 1

    assert rounds.looked_at <= 20 * 4


def test_a_round_has_only_a_few_large_payloads():
    rounds = Rounds((1000, "t"))
    rounds.add([lane(kind=HUGE), lane("b", kind=HUGE), lane("c")], 800)

    rounds_of = [rounds.dealer.deal(1000, 1, rounds.now)]
    rounds.dealer.served(lane(kind=HUGE), None)
    rounds_of.append(rounds.dealer.deal(1000, 1, rounds.now))

    assert rounds_of[0].keys() == {lane(kind=HUGE), lane("c")}
    assert rounds_of[0][lane(kind=HUGE)] == 8
    assert rounds_of[1] == {lane("b", kind=HUGE): 8}


def test_a_queue_has_only_a_few_large_payloads_and_gets_more_as_they_start():
    rounds = Rounds((1000, "t"), (1000, "u"))
    heavy = lane(kind=HUGE)
    rounds.add([heavy], 800)
    assert rounds.claim() == {heavy: 32}

    rounds.add([lane("b"), lane("b", "u", kind=HUGE)])
    rounds.start(heavy, 5)
    assert rounds.claim() == {heavy: 5, lane("b"): 1, lane("b", "u", kind=HUGE): 1}

    rounds.end(heavy, 5)
    assert rounds.claim() == {}

    rounds.shares.recount(rounds.shares.pools, rounds.leased, {heavy: 30})  # news was lost
    assert rounds.claim() == {heavy: 2}


def test_a_flood_of_lanes_is_bounded_keeps_no_other_flow_out_and_is_swept_again(monkeypatch):
    monkeypatch.setattr(due_lanes, "CAPACITY", 2000)
    rounds = Rounds((32, "t"))
    due = rounds.dealer.due
    rounds.add([lane(task="nobody", limit="l", key=str(n)) for n in range(5000)])
    rounds.add([lane()])
    assert len(due.since) == 2001
    assert rounds.claim() == {lane(): 1}
    assert not due.wants_a_sweep()

    rounds.offer((1500, "nobody"))
    rounds.claim()

    assert [due.wants_a_sweep(), due.wants_a_sweep()] == [True, False]


def test_a_flood_that_cannot_be_parked_keeps_no_other_out_and_is_swept_again(monkeypatch):
    monkeypatch.setattr(due_lanes, "CAPACITY", 10)
    monkeypatch.setattr(due_lanes, "EACH_FLOW", 4)
    rounds = Rounds((32, "t"))
    rounds.limits["l"] = 1, None
    due, parking, other = rounds.dealer.due, rounds.dealer.parking, lane("b", limit="l")
    for n in range(100):
        rounds.add([lane(limit="l", key=str(n))])
        rounds.claim()
    assert len(due.since) == parking.size == 10
    assert not due.wants_a_sweep(parking.size)

    rounds.add([other], 5)
    rounds.claim()
    rounds.end_all()
    run_dry(rounds)

    assert rounds.order.count(other) == 5
    assert [due.wants_a_sweep(parking.size), due.wants_a_sweep(parking.size)] == [True, False]


def test_a_higher_priority_gets_all_of_a_limit_for_which_many_keys_wait():
    rounds = Rounds((32, "t"))
    rounds.limits["l"] = 10, None
    rounds.add([lane(limit="l", key=str(n)) for n in range(200)])
    rounds.claim()
    urgent = lane(limit="l", key="urgent", priority=9)
    rounds.add([urgent], 30)
    rounds.claim()

    for _ in range(3):
        rounds.end_all()
        rounds.looked_at = 0
        assert rounds.claim() == {urgent: 10}
        assert rounds.looked_at <= 2


@pytest.mark.parametrize("priority", [0, 5])
@pytest.mark.parametrize("obstacle", ["full", "no worker", "its share"])
def test_lanes_without_a_slot_keep_their_limit_from_no_other_task(obstacle, priority):
    rounds = Rounds((4, "t"), (4, "u"))
    rounds.limits["l"] = 1, None
    other = lane(task="u", limit="l")
    rounds.add([other], 20)
    rounds.claim()
    rounds.add([lane(limit="l", key=str(n), priority=priority) for n in range(1000)])
    rounds.claim()
    if obstacle == "no worker":
        rounds.offer((4, "u"))
    else:
        rounds.add([lane()], 10)
        if obstacle == "its share":
            rounds.shares.see(lane_of(lane("b")), rounds.now)
        rounds.claim()

    for _ in range(19):
        rounds.end(other)
        rounds.now += 10
        assert rounds.claim() == {other: 1}
    assert rounds.dealer.parking.size > 950


@pytest.mark.parametrize("seed", range(60))
def test_whatever_comes_and_ends_no_limit_is_exceeded_and_every_fire_is_claimed(seed):
    dice = random.Random(seed)
    fleets = [
        [(4, "x", "y"), (40, "webhook")],
        [(3, "x"), (2, "x", "y"), (5, "webhook")],
        [(1, "y")],
    ]
    rounds = Rounds(*fleets[0], owners=dice.choice([1, 3]))
    rounds.limits = {"whole": (2, None), "each": (None, 1), "both": (3, 2)}
    for _ in range(300):
        if (throw := dice.random()) < 0.45:
            limit = dice.choice(["", "gone", *rounds.limits])
            parts = {
                "host": dice.choice(["", "", "h", "i"]),
                "priority": dice.choice([0, 0, 1]),
                "key": limit and dice.choice("123"),
                "kind": dice.choice(["", "", HUGE]),
            }
            key = lane(dice.choice("ab"), dice.choice("xy"), limit=limit, **parts)
            rounds.add([key], dice.randint(1, 5))
        elif throw < 0.48:
            rounds.offer(*dice.choice(fleets))
        elif rounds.leased:
            rounds.end(dice.choice(sorted(rounds.leased)), 1, timed_out=dice.random() < 0.3)
        rounds.claim()
        for key in rounds.leased:
            own = lane_of(key)
            whole, each = rounds.limits.get(own.limit, (None, None))
            assert rounds.held_by(tenant=own.tenant, limit=own.limit) <= (whole or 1000)
            assert rounds.held_by(tenant=own.tenant, limit=own.limit, key=own.key) <= (each or 1000)

    rounds.offer(*fleets[0])
    rounds.end_all()
    run_dry(rounds)

    assert (+rounds.pending, rounds.dealer.due.since, rounds.shares.leased()) == ({}, {}, 0)
