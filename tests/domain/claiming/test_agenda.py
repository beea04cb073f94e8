from datetime import UTC, datetime

from tickwheel.domain.claiming.agenda import HORIZON, Agenda

NOW = 1_800_000_000.0
A, B = "a t  ", "b t  "


def at(seconds):
    return datetime.fromtimestamp(NOW + seconds, UTC)


def test_a_lane_falls_due_at_its_earliest_time_and_never_before():
    agenda = Agenda(NOW)
    for seconds in (4, 2.004, 3):
        agenda.expect(A, at(seconds), NOW)

    assert agenda.take_due(NOW + 2.003) == {}
    assert agenda.take_due(NOW + 2.02) == {A: at(2.004)}
    assert agenda.take_due(NOW + 5) == {}


def test_what_lies_beyond_the_horizon_is_left_to_a_later_sweep():
    agenda = Agenda(NOW)

    assert not agenda.expect(A, at(HORIZON + 1), NOW)

    assert agenda.next_deadline() is None


def test_a_late_commit_is_not_passed_over_and_a_busy_lane_rests():
    agenda = Agenda(NOW)
    for seconds in (-5, -7, -6):
        agenda.expect(A, at(seconds), NOW)
    agenda.expect(B, at(-1), NOW, not_before=NOW + 0.02)

    assert agenda.take_due(NOW) == {A: at(-7)}
    assert agenda.take_due(NOW + 0.04) == {B: at(-1)}
