from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.domain.firing.turns import Contenders, turns_of

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def fire(state, minute=0, *, retry=False, ignores_pause=False):
    at = NOON + timedelta(minutes=minute)
    return Contenders(state, ignores_pause, not retry, at, at)


@pytest.mark.parametrize(
    ("fires", "paused", "overlap", "states"),
    [
        ([fire("paused_head"), fire("held"), fire("held")], False, "allow", "head pending pending"),
        ([fire("head"), fire("pending"), fire("leased")], True, "allow", "paused_head held leased"),
        ([fire("held", ignores_pause=True), fire("pending")], True, "allow", "pending held"),
        ([fire("pending", 2), fire("held", 1), fire("head")], False, "queue", "held pending head"),
        ([fire("pending", 1), fire("held", 9, retry=True)], False, "queue", "held pending"),
        ([fire("pending", 1), fire("leased", 2)], False, "skip", "held leased"),
        (
            [fire("held", retry=True), fire("held", 5, ignores_pause=True)],
            True,
            "queue",
            "held pending",
        ),
        ([fire("held", 1), fire("held", 2)], False, "a later release's", "pending held"),
    ],
)
def test_pauses_and_overlap_decide_which_fires_may_be_claimed(fires, paused, overlap, states):
    turns = turns_of(fires, paused=paused, overlap=overlap)
    assert [turn.earliest for turn in turns] == states.split()


@pytest.mark.parametrize(("overlap", "rest"), [("allow", "pending"), ("queue", "held")])
def test_only_the_earliest_of_a_group_gets_the_turn(overlap, rest):
    assert turns_of([fire("held")], paused=False, overlap=overlap) == [("pending", rest)]
