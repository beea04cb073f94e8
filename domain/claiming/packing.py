"""How many claimed fires share a message."""

import math
from collections.abc import Sequence

# A packed message is at most this many seconds of one executor's measured work.
PACK_SECONDS = 0.04
LARGEST_PACK = 250


def pack_size(slots: Sequence[int], rate: float, fires: int) -> int:
    """The most that lets no fire wait while an executor is idle. `slots` are each executor's."""
    if not (executors := len(slots)):
        return 1
    by_rate = int(rate / executors * PACK_SECONDS)
    return max(1, min(by_rate, math.ceil(fires / executors), min(slots), LARGEST_PACK))
