"""Which of a job's fires may be claimed: what a pause and `overlap` mean for them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

# docs/architecture.md has the table of these states and their transitions.
FireState = Literal["head", "paused_head", "pending", "held", "leased"]
HEADS: tuple[FireState, ...] = ("head", "paused_head")


class Contender(Struct, gc=False):
    """One of a job's fires."""

    state: FireState
    ignores_pause: bool
    untried: bool
    due_at: datetime
    scheduled_for: datetime


def waiting_state(*, paused: bool, head: bool = False, ignores_pause: bool = False) -> FireState:
    """The state of a fire that is not leased, unless it has to wait for its turn."""
    if head:
        return "paused_head" if paused else "head"
    return "held" if paused and not ignores_pause else "pending"


def takes_turns(overlap: str) -> bool:
    """Such a job has at most one fire that is pending or leased."""
    return overlap != "allow"


def skips_while_busy(overlap: str) -> bool:
    """Such a job makes no new fire while an earlier one runs or awaits a retry."""
    return overlap == "skip"


def states_for(fires: Sequence[Contender], *, paused: bool, overlap: str) -> list[FireState]:
    """The state that each of a job's fires should be in.

    The turn stays with a fire that is leased. Otherwise a retry goes first, then the earliest.
    """
    states = [
        "leased"
        if fire.state == "leased"
        else waiting_state(
            paused=paused, head=fire.state in HEADS, ignores_pause=fire.ignores_pause
        )
        for fire in fires
    ]
    if takes_turns(overlap):
        free = [n for n, state in enumerate(states) if state == "pending"]
        free.sort(key=lambda n: (fires[n].untried, fires[n].due_at, fires[n].scheduled_for))
        for n in free if "leased" in states else free[1:]:
            states[n] = "held"
    return states
