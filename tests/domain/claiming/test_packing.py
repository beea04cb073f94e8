from tickwheel.domain.claiming.packing import pack_size


def test_fires_are_packed_only_when_they_end_quickly():
    assert pack_size((100, 100), 10, 200) == 1
    assert pack_size((100, 100), 20_000, 200) == 100
    assert pack_size((100, 100), 20_000, 10) == 5
