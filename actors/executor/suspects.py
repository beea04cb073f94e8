"""Keeps apart the fires that keep losing their worker, since one of them may be killing it.

They run a few at a time, and for their last chance one at a time. So a killer takes no neighbour
to the dead letters, and the hundreds that it has hit need not all wait in one line.
"""

from collections.abc import Container

from ...domain.firing.retries import MAX_LOSSES
from ...domain.wire import Fire

SUSPECT_LOSSES = 3
AT_ONCE = 32
# Seconds before one that is turned away comes again. Few are at their last chance.
_DELAY, _LAST_DELAY = 1.0, 0.25


class Suspects:
    def __init__(self, known: Container[int]) -> None:
        """`known` has the fences that the executor is still dealing with."""
        self._known = known
        self._here: dict[int, bool] = {}  # by fence, whether it is its last chance

    def delay_for(self, fire: Fire) -> float | None:
        """None if it may start here, and otherwise for how long it is to be handed back."""
        if fire.losses < SUSPECT_LOSSES or fire.fence in self._here:
            return None
        here = self._here = {f: last for f, last in self._here.items() if f in self._known}
        is_last = fire.losses + 1 >= MAX_LOSSES
        if len(here) >= (1 if is_last else AT_ONCE) or any(here.values()):
            return _LAST_DELAY if is_last else _DELAY
        here[fire.fence] = is_last
        return None
