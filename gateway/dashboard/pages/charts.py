"""Lays a series out for drawing. Positions are percentages, from the left and from the top."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

Values = Sequence[float | None]


class Step(NamedTuple):
    left: float
    tops: dict[str, float]  # by series, for those with a value
    reading: str


class Chart(NamedTuple):
    steps: list[Step]
    width: float  # of a step
    paths: dict[str, str]  # a line for each series
    levels: list[str]  # the labels of the top, the middle and the bottom
    times: list[str]
    peak: str


def chart(
    times: Sequence[datetime],
    series: Mapping[str, Values],
    written: Callable[[float], str],
    least: float,
) -> Chart:
    """The axis reaches at least to `least`, so that next to nothing does not look like a lot."""
    peak = max((value or 0 for values in series.values() for value in values), default=0)
    ceiling, width = _round_up(max(peak, least)), 100 / len(times)
    steps = []
    for n, at in enumerate(times):
        known = {name: value for name, values in series.items() if (value := values[n]) is not None}
        reading = ", ".join(f"{name} {written(value)}" for name, value in known.items())
        tops = {name: round(100 - 100 * value / ceiling, 2) for name, value in known.items()}
        steps.append(Step(round(n * width, 3), tops, f"{at:%H:%M:%S}  {reading or 'no starts'}"))
    return Chart(
        steps=steps,
        width=round(width, 3),
        paths={name: _path(steps, name, width) for name in series},
        levels=[written(ceiling), written(ceiling / 2), "0"],
        times=[f"{times[0]:%H:%M} UTC", f"{times[len(times) // 2]:%H:%M}", "now"],
        peak=written(peak),
    )


def _round_up(value: float) -> float:
    """To a round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 4, 6, 8, 10) if factor * power >= value)


def _path(steps: Sequence[Step], name: str, width: float) -> str:
    """Broken where there is no value. `h0` makes a dot of a value that stands alone."""
    return " ".join(
        "M" + " ".join(f"{step.left + width / 2:.2f},{step.tops[name]}" for step in run) + "h0"
        for known, run in groupby(steps, lambda step: name in step.tops)
        if known
    )
