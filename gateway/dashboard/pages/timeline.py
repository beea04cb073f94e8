"""Groups runs by fire, and places each on a line that begins at its fire's due time."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ....domain.models import Run

_LEAST_WIDTH = 1.0


class Bar(NamedTuple):
    run: Run
    left: float  # percentages of the line
    width: float
    seconds: float | None


class Fire(NamedTuple):
    bars: list[Bar]  # newest first
    lateness: float | None


class Timeline(NamedTuple):
    fires: list[Fire]
    seconds: float  # that every line spans


def timeline(runs: Sequence[Run], now: datetime) -> Timeline:
    def since_due(run: Run, time: datetime | None) -> float:
        return max(((time or now) - run.scheduled_for).total_seconds(), 0)

    length = max((since_due(run, run.finished_at) for run in runs), default=0) or 1

    def bar(run: Run) -> Bar:
        start = since_due(run, run.started_at or run.finished_at)
        seconds = max(((run.finished_at or now) - (run.started_at or now)).total_seconds(), 0)
        width = min(max(100 * seconds / length, _LEAST_WIDTH), 100)
        left = min(100 * start / length, 100 - width)
        return Bar(run, round(left, 2), round(width, 2), seconds if run.started_at else None)

    by_fire: dict[str, list[Run]] = {}
    for run in runs:
        by_fire.setdefault(run.fire_id, []).append(run)
    fires = []
    for own in by_fire.values():
        first = own[-1]
        began = first.started_at if first.attempt == 1 else None
        fires.append(Fire([bar(run) for run in own], since_due(first, began) if began else None))
    return Timeline(fires, length)
