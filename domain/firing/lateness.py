"""Histograms of lateness, and the quantiles that they give.

A fine histogram splits each range of the coarse one, so one count serves both. The coarse one is
what `/metrics` shows, and what 0.1.0 stored.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

# Upper bounds in seconds. Stored histograms refer to them by position: never change them.
COARSE_BOUNDS = (
    *(0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 0.75),
    *(1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0, 300.0, 1800.0, 10800.0, 86400.0),
)
# The middle of a fine range is within 2% of all that is in it, from 0.1 ms to a century.
_LEAST, _MOST, _GROWTH = 0.0001, 3.2e9, 1.04


def _split(lower: float, upper: float) -> Iterator[float]:
    parts = math.ceil(math.log(upper / lower, _GROWTH))
    yield from (lower * (upper / lower) ** (n / parts) for n in range(1, parts))
    yield upper


FINE_BOUNDS = tuple(b for pair in pairwise((_LEAST, *COARSE_BOUNDS, _MOST)) for b in _split(*pair))
_MIDDLES = (*((a + b) / 2 for a, b in pairwise((_LEAST, *FINE_BOUNDS))), _MOST)

position_of = partial(bisect_left, FINE_BOUNDS)


def coarsened(fine: Mapping[int, int]) -> list[int]:
    counts = [0] * (len(COARSE_BOUNDS) + 1)
    for position, count in fine.items():
        counts[bisect_left(COARSE_BOUNDS, _MIDDLES[position])] += count
    return counts


def quantile(fine: Mapping[int, int], coarse: Sequence[int], share: float) -> float | None:
    """The least lateness that `share` of the starts in both histograms did not exceed.

    Of a start in `coarse` only the range is known, so those count as spread evenly over it.
    """
    wanted = round(share * (sum(fine.values()) + sum(coarse)), 6)
    if not wanted:
        return None
    known = Counter({_MIDDLES[position]: count for position, count in fine.items()})
    ranges = pairwise((0.0, *COARSE_BOUNDS))
    spread = [(*ends, count) for ends, count in zip(ranges, coarse, strict=False) if count]
    known[COARSE_BOUNDS[-1]] += sum(coarse[len(COARSE_BOUNDS) :])
    edges = {edge for lower, upper, _ in spread for edge in (lower, upper)}
    below = 0.0
    for start, end in pairwise(sorted({0.0, *known, *edges})):
        if spread and spread[0][1] <= start:
            del spread[0]
        if spread and spread[0][0] <= start:
            lower, upper, count = spread[0]
            between = count * ((end - start) / (upper - lower))
            if round(below + between, 6) >= wanted:
                return round(start + (end - start) * (wanted - below) / between, 4)
            below += between
        below += known[end]
        if round(below, 6) >= wanted:
            break
    return float(f"{end:.3g}")
