"""What becomes of a fire whose attempt did not succeed."""

import math
from typing import NamedTuple

from ..wire import Outcome

MAX_LOSSES = 5
# In a rolling deploy, another worker may understand a payload that this one did not.
MISFIT_RETRIES = 3
LONGEST_WAIT = 366 * 86400.0
SNOOZED = "snoozed"


class RetryPolicy(NamedTuple):
    max_retries: int
    initial: float
    factor: float
    longest: float


def is_excused(outcome: Outcome) -> bool:
    """It snoozed, or its executor was stopped on purpose. Neither counts against the fire."""
    return outcome.snoozed or (outcome.lost and outcome.error_code == "interrupted")


def is_misfit(outcome: Outcome) -> bool:
    return outcome.error_code == "invalid_payload" and not (outcome.retry or outcome.final)


def retry_delay(
    outcome: Outcome,
    policy: RetryPolicy,
    attempts: int,
    losses: int,
    chance: float,
    misfits: int = 0,
) -> float | None:
    """Seconds until the next attempt, or None if the fire has failed for good.

    `attempts` includes the one that just ended and none that was excused. `losses` and `misfits`
    count earlier ones. `chance` is in [0, 1).
    """
    if outcome.snoozed:
        return _sane(outcome.retry_after or 0)
    if is_excused(outcome):
        return 0.0
    if outcome.lost:
        if losses + 1 >= MAX_LOSSES:
            return None
        # Fires that were lost together more than once are spread out, to part them.
        return losses * 2 * chance
    failures = attempts - losses
    retry = outcome.retry or (is_misfit(outcome) and misfits < MISFIT_RETRIES)
    if not retry or failures > policy.max_retries:
        return None
    if outcome.retry_after is not None:
        return _sane(outcome.retry_after)
    growth = math.exp(min((failures - 1) * math.log(policy.factor), 100))
    backoff = min(policy.initial * growth, policy.longest) * (0.8 + 0.4 * chance)
    return _sane(max(backoff, outcome.retry_no_sooner or 0))


def _sane(seconds: float) -> float:
    return min(seconds, LONGEST_WAIT) if seconds > 0 else 0.0
