"""Measured values in words. Rounding moves none of them by more than 1%."""

from datetime import datetime

# Each unit's seconds, and how many of it are too many.
_UNITS = (("ms", 0.001, 999.5), ("s", 1, 120), ("min", 60, 120), ("h", 3600, 48))


def figure(value: float) -> str:
    if value >= 50:
        return f"{value:,.0f}"
    return f"{value:.2g}" if 5 <= value < 10 else f"{value:.3g}"


def unit_for(seconds: float) -> tuple[str, float]:
    """Its name and its seconds."""
    fitting = ((name, size) for name, size, most in _UNITS if seconds / size < most)
    return next(fitting, ("d", 86400))


def measured(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    name, size = unit_for(seconds)
    return f"{figure(seconds / size)} {name}"


def distance(time: datetime, now: datetime) -> str:
    """As `relative`, for where the length of the wait is what matters."""
    if (seconds := round((time - now).total_seconds())) == 0:
        return "just now"
    return f"in {measured(seconds)}" if seconds > 0 else f"{measured(-seconds)} ago"
