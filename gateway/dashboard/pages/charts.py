"""Lays a series out for drawing. Positions are percentages, from the left and from the top."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

Values = Sequence[float | None]

# A chart that spans this much has dates, even if it lies within one day.
_LONG = timedelta(hours=12)


class Axis(NamedTuple):
    starts: Sequence[datetime]
    names: list[str]  # of the steps
    labels: list[str]  # at the left, the middle and the right


class Step(NamedTuple):
    at: datetime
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


def axis(starts: Sequence[datetime], step: timedelta) -> Axis:
    """The last step is still filling."""
    first, last = starts[0], starts[-1]
    day = "%d %b " if last - first >= _LONG or first.date() != last.date() else ""
    time = "%H:%M:%S" if step % timedelta(minutes=1) else "%H:%M"
    ends = [*(f"{end:{time}}" for end in starts[1:]), "now"]
    names = [f"{at:{day}{time}} UTC to {end}" for at, end in zip(starts, ends, strict=True)]
    middle = starts[len(starts) // 2]
    return Axis(starts, names, [f"{first:{day}%H:%M} UTC", f"{middle:{day}%H:%M}", "now"])


def chart(
    times: Axis,
    series: Mapping[str, Values],
    written: Callable[[float], str],
    least: float,
    unit: Callable[[float], float] = lambda _: 1,
) -> Chart:
    """The axis reaches at least to `least`, so that next to nothing does not look like a lot.

    It ends at a round number of the `unit` in which its highest value is written.
    """
    peak = max((value or 0 for values in series.values() for value in values), default=0)
    top, width = max(peak, least), 100 / len(times.starts)
    ceiling = _round_up(top / unit(top)) * unit(top)
    steps = []
    for n, (at, when) in enumerate(zip(times.starts, times.names, strict=True)):
        known = {name: value for name, values in series.items() if (value := values[n]) is not None}
        reading = ", ".join(f"{name} {written(value)}" for name, value in known.items())
        tops = {name: round(100 - 100 * value / ceiling, 2) for name, value in known.items()}
        steps.append(Step(at, round(n * width, 3), tops, f"{when}: {reading or 'no starts'}"))
    return Chart(
        steps=steps,
        width=round(width, 3),
        paths={name: _path(steps, name, width) for name in series},
        levels=[written(ceiling), written(ceiling / 2), "0"],
        times=times.labels,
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
