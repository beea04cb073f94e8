"""The figures of each row over its runs, and the file in which rows of several commands meet."""

import statistics
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from loadtest.bench.accounting import Account, quantile
from loadtest.bench.meter import HARNESS, Meter
from loadtest.children import RunFailed

PERCENTILES = (1, 10, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.9)
_TIMELINE_POINTS = 60


class Target(Struct, frozen=True):
    side: Literal["at least", "at most", "under"]
    bound: float

    def is_met(self, value: float) -> bool:
        if self.side == "at least":
            return value >= self.bound
        return value < self.bound or (self.side == "at most" and value == self.bound)


class Figure(Struct):
    unit: str
    target: Target | None
    values: list[float] = []

    @property
    def median(self) -> float:
        return statistics.median(self.values)


class Curve(Struct):
    """One run's lateness in seconds: at each of PERCENTILES, and as (second, p99) over time."""

    percentiles: list[float]
    timeline: list[tuple[float, float]]


class Sheet(Struct):
    """What a row has measured. Each run adds one value to every figure."""

    figures: dict[str, Figure] = {}
    cpu: dict[str, dict[str, list[float]]] = {}  # µs per fire, by work and part
    curves: dict[str, list[Curve]] = {}
    notes: list[str] = []
    fires: int = 0
    missing: int = 0
    repeated: int = 0

    def add(self, name: str, value: float, unit: str, target: Target | None = None) -> None:
        self.figures.setdefault(name, Figure(unit, target)).values.append(value)

    def add_lateness(
        self, name: str, account: Account, *, p99: Target | None = None, worst: Target | None = None
    ) -> None:
        lateness, timetable = account.lateness, account.timetable
        self.add(f"{name}: median lateness", quantile(lateness, 0.5) * 1000, "ms")
        self.add(f"{name}: p99 lateness", quantile(lateness, 0.99) * 1000, "ms", p99)
        self.add(f"{name}: worst lateness", lateness[-1] * 1000, "ms", worst)
        parts = account.lateness_by_part(min(_TIMELINE_POINTS, timetable.count))
        step = timetable.seconds / len(parts)
        timeline = [(n * step, quantile(part, 0.99)) for n, part in enumerate(parts)]
        percentiles = [quantile(lateness, percent / 100) for percent in PERCENTILES]
        self.curves.setdefault(name, []).append(Curve(percentiles, timeline))

    def add_burst(self, work: str, account: Account, cpu: dict[str, float]) -> None:
        self.add(f"{work}: rate", account.rate, "fires/s")
        self.add(f"{work}: first fire after", account.lateness[0] * 1000, "ms")
        self.add_cpu(work, cpu, account.fired)

    def add_cpu(self, work: str, seconds: dict[str, float], fires: int) -> None:
        for part, spent in seconds.items():
            self.cpu.setdefault(work, {}).setdefault(part, []).append(spent / fires * 1e6)

    def add_idle(self, meter: Meter, target: Target) -> None:
        for part, spent in meter.cpu.items():
            if part != HARNESS:
                self.add(f"idle: {part}", spent / meter.seconds * 100, "% of a core")
        self.add("idle: all together", meter.total / meter.seconds * 100, "% of a core", target)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def tally(self, fires: int, missing: int, repeated: int) -> None:
        self.fires += fires
        self.missing += missing
        self.repeated += repeated
        if missing:
            raise RunFailed(f"{missing:,} of {fires:,} fires are missing")

    def tally_account(self, account: Account) -> None:
        self.tally(account.timetable.count, account.missing, account.repeated)
        if early := account.early:
            raise RunFailed(f"{early:,} fires ran before their time")


class RowResult(Struct):
    title: str
    scale: float
    at: str
    commit: str
    machine: str
    options: str
    runs: int = 0
    failure: str | None = None
    sheet: Sheet = msgspec.field(default_factory=Sheet)


Results = dict[str, RowResult]


def read_results(file: Path) -> Results:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Results)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, OSError) as error:
        raise RunFailed(f"cannot read the results in {file} ({error}): move it away") from None


def save_result(file: Path, name: str, result: RowResult) -> None:
    """Replaces one row and keeps the others."""
    draft = file.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(read_results(file) | {name: result}))
    draft.replace(file)
