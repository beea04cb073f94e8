from datetime import UTC, datetime

from tickwheel.domain.claiming.agenda import HORIZON, Agenda

NOW = 1_800_000_000.0
A, B = "a t  ", "b t  "


def at(seconds):
    return datetime.fromtimestamp(NOW + seconds, UTC)


def test_a_lane_falls_due_at_its_earliest_time_and_never_before():
    agenda = Agenda(NOW)
    for seconds in (9, 5.004, 7):
        agenda.expect(A, at(seconds), NOW)

    agenda.advance(NOW + 5.003)
    assert agenda.due == {}
    agenda.advance(NOW + 5.02)
    assert agenda.due == {"t": {A: at(5.004)}}


def test_what_lies_beyond_the_horizon_is_left_to_a_later_sweep():
    agenda = Agenda(NOW)

    agenda.expect(A, at(HORIZON + 1), NOW)

    assert agenda.next_deadline() is None


def test_due_lanes_take_turns_and_a_late_commit_is_not_passed_over():
    agenda = Agenda(NOW)
    for lane in (A, B):
        agenda.expect(lane, at(-10), NOW)

    agenda.served(A, at(-5))
    agenda.expect(A, at(-7), NOW)

    assert list(agenda.due["t"].items()) == [(B, at(-10)), (A, at(-7))]
    agenda.drained(A)
    agenda.drained(B)
    assert agenda.due == {}
