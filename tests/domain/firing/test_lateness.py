import hashlib
import math
import random
from bisect import bisect_left
from collections import Counter

import pytest

from tickwheel.domain.firing.lateness import COARSE_BOUNDS, FINE_BOUNDS, coarsened, quantile
from tickwheel.domain.firing.tally import Tally
from tickwheel.domain.text.figures import measured

UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}


def histogram(values):
    tally = Tally()
    tally.count_starts(len(values), values)
    return tally.lateness


def read(text):
    number, unit = text.split()
    return float(number.replace(",", "")) * UNITS[unit]


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_and_their_wording_are_within_five_percent(seed):
    chance = random.Random(seed)
    for _ in range(150):
        low, high = sorted(chance.uniform(-3, 8) for _ in range(2))
        high = chance.choice([low, low + 0.1, high])
        size, copies = chance.choice([1, 2, 10, 100, 300]), chance.choice([1, 10_000])
        values = sorted(10 ** chance.uniform(low, high) for _ in range(size))
        fine = {position: count * copies for position, count in histogram(values).items()}
        for percent in (50, 99):
            true = values[(math.ceil(size * copies * percent / 100) - 1) // copies]
            found = quantile(fine, (), percent / 100)
            assert found == pytest.approx(true, rel=0.03)
            assert read(measured(found)) == pytest.approx(true, rel=0.04)


def test_the_coarse_histogram_is_exact_even_at_its_bounds():
    values = [b * f for b in COARSE_BOUNDS for f in (0.9999, 1, 1.0001)] + [-1, 0, 1e12]
    expected = Counter(bisect_left(COARSE_BOUNDS, value) for value in values)
    assert dict(enumerate(coarsened(histogram(values)))) == expected


def test_coarse_histograms_read_as_they_did_and_mix_with_fine_ones():
    old = coarsened(histogram([72] * 10))
    assert (quantile({}, old, 0.5), quantile({}, old, 0.99)) == (180, 297.6)
    assert quantile({}, coarsened(histogram([1e6])), 0.5) == 86400
    new = histogram([1.2] * 10 + [4000] * 10)
    assert quantile(new, old, 0.5) == 180
    assert quantile(new, old, 0.3) == pytest.approx(1.2, rel=0.03)
    assert quantile(new, old, 0.99) == pytest.approx(4000, rel=0.03)
    assert quantile({}, [0, 0], 0.5) is None


def test_stored_positions_keep_their_meaning():
    bounds = " ".join(f"{bound:.5g}" for bound in FINE_BOUNDS)
    assert hashlib.sha256(bounds.encode()).hexdigest()[:12] == "1a1d1627ae0b"


def test_a_figure_has_one_unit():
    written = [measured(seconds) for seconds in (0.00123, 0.9999, 72, 150, 9000, 21 * 86400)]
    assert written == ["1.23 ms", "1 s", "72 s", "2.5 min", "2.5 h", "21 d"]
