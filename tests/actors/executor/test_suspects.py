from types import SimpleNamespace

from tickwheel.actors.executor.suspects import AT_ONCE, Suspects


def admitted(suspects, fences, losses):
    fires = (SimpleNamespace(fence=fence, losses=losses) for fence in fences)
    return [fire.fence for fire in fires if suspects.delay_for(fire) is None]


def test_fires_with_three_losses_run_a_few_at_a_time_and_others_freely():
    known = set(range(1000))
    suspects = Suspects(known)
    assert admitted(suspects, range(100), 3) == list(range(AT_ONCE))
    assert admitted(suspects, [0], 3) == [0]  # its start is being asked for again
    assert len(admitted(suspects, range(500, 1000), 2)) == 500
    known -= {0, 1}
    assert admitted(suspects, range(100, 200), 3) == [100, 101]


def test_a_last_chance_is_shared_with_no_other_suspect():
    known = set(range(10))
    suspects = Suspects(known)
    assert admitted(suspects, [0], 3) == [0]
    assert admitted(suspects, [1, 2], 4) == []
    known.remove(0)
    assert admitted(suspects, [1, 2], 4) == [1]
    assert admitted(suspects, [3], 3) == []
    known.remove(1)
    assert admitted(suspects, [2], 4) == [2]
