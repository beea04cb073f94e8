"""The exceptions by which a task says what should happen next."""

import math
from datetime import timedelta

from ..domain.timing.durations import format_duration, parse_duration

_LONGEST_WAIT = timedelta(days=366).total_seconds()


class Retry(Exception):
    """Fails this attempt. If a retry is left, it comes `after` this long in place of the backoff.

    `after` is seconds, a `timedelta` or a duration such as `"5m"`. `code` is the run's `errorCode`.
    A subclass may set both as attributes.
    """

    after: float | timedelta | str | None = None
    code = "Retry"

    def __init__(
        self,
        message: str = "the task asked for a retry",
        *,
        after: float | timedelta | str | None = None,
        code: str | None = None,
    ) -> None:
        if isinstance(message, int | float | timedelta):
            raise TypeError(f"name the wait, as in Retry(after={message!r})")
        super().__init__(message)
        if after is not None:
            self.after = seconds_of(after)
        self.code = code or self.code


class Fail(Exception):
    """Fails the fire for good, whatever retries are left. `code` is the run's `errorCode`."""

    code = "Fail"

    def __init__(self, message: str = "the task gave up", *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Snooze(Exception):
    """Runs the fire again `after` this long. It is no failure, and uses no retry.

    `after` is seconds, a `timedelta` or a duration such as `"5m"`, and reads back as seconds.
    """

    def __init__(self, after: float | timedelta | str, reason: str = "") -> None:
        self.after = seconds_of(after)
        self.reason = reason
        super().__init__(after, reason)

    def __str__(self) -> str:
        wait = format_duration(timedelta(seconds=self.after))
        return f"snoozed for {wait}: {self.reason}" if self.reason else f"snoozed for {wait}"


class InvalidPayload(Fail):
    """The worker's own verdict. Another worker, of another version, may take the payload."""

    code = "invalid_payload"


def seconds_of(after: float | timedelta | str) -> float:
    span = parse_duration(after, "after") if isinstance(after, str) else after
    seconds = span.total_seconds() if isinstance(span, timedelta) else float(span)
    if math.isnan(seconds) or seconds > _LONGEST_WAIT:
        raise ValueError(f"`after` is {after!r}: wait a year at most")
    return max(seconds, 0.0)
