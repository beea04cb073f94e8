from collections import Counter

import pytest

from tickwheel.domain.claiming.backpressure import QueueLoad, allot, pack_size


def host(tenant, name):
    return f"{tenant} webhook {name} "


def hang(lanes, leased=(), owners=1):
    """What the lanes come to hold of 1,000 shared slots if nothing ever ends."""
    leased = Counter(dict(leased))
    while more := allot(QueueLoad((1000,), leased, 0, True), lanes, owners, 1000):
        leased.update(more)
    return leased


@pytest.mark.parametrize("owners", [1, 4])
def test_one_hanging_host_holds_a_quarter_and_one_tenant_three_quarters(owners):
    assert hang([host("a", "x")], owners=owners).total() == pytest.approx(250, abs=5)
    assert hang([host("a", n) for n in range(100)], owners=owners).total() <= 750


def test_hosts_that_hang_one_after_another_always_leave_some_room():
    leased = Counter()
    for n in range(8):
        leased = hang([host("a", n)], leased)

    load = QueueLoad((1000,), leased, 0, True)
    assert allot(load, [host("a", "healthy")], 1, 1000)
    assert allot(load, [host("b", "healthy")], 1, 1000)[host("b", "healthy")] >= 50


def test_a_queue_that_nobody_shares_is_filled_and_a_busy_one_claimed_ahead():
    lane = "a t  "

    assert allot(QueueLoad((10, 10), {lane: 5}, 0, False), [lane], 1, 1000) == {lane: 15}
    assert allot(QueueLoad((10, 10), {lane: 20}, 0, False), [lane], 1, 1000) == {}
    assert allot(QueueLoad((10, 10), {lane: 20}, 1000, False), [lane], 1, 1000)[lane] > 20
    assert allot(QueueLoad((), {}, 1000, False), [lane], 1, 1000) == {}


def test_a_busy_queue_is_refilled_in_large_claims_before_any_slot_is_idle():
    lane = "a t  "
    claims = [
        allot(QueueLoad((100,), {lane: leased}, 10_000, False), [lane], 1, 10_000).get(lane, 0)
        for leased in range(5000)
    ]

    assert all(claims[:200])
    assert min(filter(None, claims)) >= 500


def test_the_last_slot_goes_to_the_tenant_that_holds_least():
    load = QueueLoad((10,), {"a t  ": 9}, 0, True)

    assert allot(load, ["a t  ", "b t  "], 1, 1000) == {"b t  ": 1}


def test_a_tenant_gains_nothing_by_having_many_lanes():
    lanes = [f"a t  limit{n}" for n in range(50)]

    allotted = allot(QueueLoad((1000,), {}, 0, True), [*lanes, "b t  "], 1, 100)

    assert allotted["b t  "] == 50


def test_fires_are_packed_only_when_they_end_quickly():
    assert pack_size(QueueLoad((100, 100), {}, 10, False), 200) == 1
    assert pack_size(QueueLoad((100, 100), {}, 20_000, False), 200) == 100
    assert pack_size(QueueLoad((100, 100), {}, 20_000, False), 10) == 5
