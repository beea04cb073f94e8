"""Who gets how many slots, if nothing ever ends unless the test says so."""

import pytest

from tests.domain.claiming.rounds import Rounds, lane, pools

MANY = 10_000
HEALTHY = lane("a", host="healthy")


def webhooks(*answering, owners=1):
    rounds = Rounds((1000, "webhook"), owners=owners)
    rounds.add(answering)
    while rounds.claim():
        rounds.end_all()
    return rounds


def gets(rounds, key):
    rounds.add([key], MANY)
    return rounds.claim()[key]


@pytest.mark.parametrize("owners", [1, 4])
@pytest.mark.parametrize("answered", [False, True])
def test_one_slow_host_holds_a_quarter(owners, answered):
    slow = lane(host="slow")
    rounds = webhooks(*[slow] * answered, owners=owners)

    assert gets(rounds, slow) == pytest.approx(250, abs=5)


def test_a_host_is_counted_across_a_tenants_limits():
    rounds = webhooks()
    rounds.add([lane(host="stuck", limit=f"l{n}") for n in range(2000)], 5)
    rounds.claim()

    assert rounds.leased.total() <= 250
    assert gets(rounds, HEALTHY) >= 50


@pytest.mark.parametrize("answered", [False, True])
def test_a_host_is_counted_across_tenants(answered):
    stuck = [lane(f"t{n}", host="stuck") for n in range(1000)]
    rounds = webhooks(*stuck * answered)
    rounds.add(stuck, 10)
    rounds.claim()

    assert rounds.leased.total() <= (750 if answered else 500)
    assert gets(rounds, HEALTHY) >= 25


@pytest.mark.parametrize("tenants", [1, 2000])
def test_hosts_that_never_answered_leave_slots_for_one_that_has(tenants):
    rounds = webhooks(HEALTHY)
    rounds.add([lane("a" if tenants == 1 else f"t{n}", host=f"h{n}") for n in range(2000)], 10)
    rounds.claim()

    assert gets(rounds, HEALTHY) >= 20


def test_one_tenants_hanging_hosts_leave_slots_for_anothers_new_host():
    rounds = webhooks()
    rounds.add([lane(host=f"h{n}") for n in range(2000)], 10)
    rounds.claim()

    assert gets(rounds, lane("b", host="new")) >= 20


def test_a_host_that_timed_out_gets_few_slots_until_it_answers():
    stuck = lane(host="stuck")
    rounds = webhooks()
    gets(rounds, stuck)
    rounds.end_all(timed_out=True)
    assert 1 <= rounds.claim()[stuck] <= 63

    rounds.end(stuck, 1)
    rounds.claim()

    assert rounds.leased[stuck] == pytest.approx(250, abs=5)


def test_others_timeouts_do_not_cut_a_tenants_share_of_a_host_that_answers_it():
    ours, theirs = lane("a", host="x"), [lane(f"t{n}", host="x") for n in range(100)]
    shares = []
    for lanes in (theirs, [key.replace(" x ", " y ") for key in theirs]):
        rounds = webhooks(ours)
        rounds.add(lanes, 100)
        rounds.claim()
        rounds.end_all(timed_out=True)
        rounds.claim()
        shares.append(gets(rounds, ours))

    assert shares[0] == shares[1] > 200


def test_lanes_of_a_host_that_begins_to_answer_leave_the_line_of_those_in_doubt():
    rounds = webhooks()
    ours = [lane(host="new", limit=f"l{n}") for n in range(5)]
    rounds.add(ours[:1])
    rounds.claim()
    rounds.add([lane(f"t{n}", host=f"h{n}") for n in range(3000)])
    rounds.claim()
    rounds.add(ours[1:])
    assert not rounds.claim()

    rounds.end(ours[0])

    assert set(ours[1:]) <= rounds.claim().keys()


def test_a_slot_is_counted_once_whatever_the_number_of_tasks():
    rounds = Rounds((32, "x", "y", "z"))
    rounds.add([lane("b", "z")], 0)
    rounds.add([lane("a", "x"), lane("a", "y")], MANY)

    claimed = rounds.claim()

    assert claimed[lane("a", "x")] + claimed[lane("a", "y")] == 24
    assert gets(rounds, lane("b", "z")) == 6


def test_a_task_that_only_some_workers_offer_is_bound_by_their_slots():
    rounds = Rounds((10, "common", "rare"), (90, "common"))

    assert gets(rounds, lane(task="rare")) == 10
    assert gets(rounds, lane(task="common")) == 90


def test_tasks_are_pooled_through_common_executors():
    found = pools((1, "a", "b"), (2, "c", "d"), (4, "b", "c"), (8, "e"))

    assert found.slots[found.widest("a")] == found.slots[found.widest("d")] == 7
    assert [found.slots[found.of[task][-1]] for task in "abcde"] == [1, 5, 6, 2, 8]


def test_a_busy_pool_that_nobody_shares_is_claimed_ahead_in_large_claims():
    rounds = Rounds((100, "t"))
    assert gets(rounds, lane()) == 100
    rounds.end(lane())
    assert rounds.claim()[lane()] == 180

    rounds.end(lane(), 1)

    assert not rounds.claim()


def test_a_tenant_gains_nothing_by_having_many_lanes():
    rounds = Rounds((1000, "t"))
    rounds.add([*(lane(limit=f"l{n}") for n in range(50)), lane("b")], MANY)

    wanted = rounds.dealer.deal(100, 1, rounds.now)

    assert (wanted[lane("b")], sum(wanted.values())) == (50, 100)
