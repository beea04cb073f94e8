"""What the command line has chosen, and how `--scale` shrinks a row."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path
    runs: int
    scale: float
    workers: int
    concurrency: int
    peers: tuple[str, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    postgres: dict[str, str] = field(default_factory=dict)
    profile: bool = False
    statements: bool = False

    def count(self, full: float) -> int:
        return max(20, round(full * self.scale))

    def capped(self, full: int) -> int:
        """A count that only shrinks, since the API takes no more in one request."""
        return min(full, self.count(full))

    def seconds(self, full: float) -> float:
        """Rates stay as they are and the time shrinks, until it is two seconds."""
        return max(2.0, full * self.scale)

    def describe(self) -> str:
        """Whatever bears on the figures."""
        changed = [f"{name}={value}" for name, value in (self.settings | self.postgres).items()]
        watched = [name for name in ("profile", "statements") if getattr(self, name)]
        workers = f"{self.workers} workers of concurrency {self.concurrency}"
        return ", ".join([workers, *changed, *(f"--{name}" for name in watched)])
