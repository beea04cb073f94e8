"""Which of a job's fires may be claimed: what a pause and `overlap` mean for them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

# docs/architecture.md has the table of these states and their transitions.
FireState = Literal["head", "paused_head", "pending", "held", "leased"]
HEADS: tuple[FireState, ...] = ("head", "paused_head")


class Contenders(Struct, gc=False):
    """Those of a job's fires that are alike in the first three fields, however many they are."""

    state: FireState
    ignores_pause: bool
    untried: bool
    due_at: datetime  # of the earliest
    scheduled_for: datetime  # of the earliest


class Turn(NamedTuple):
    earliest: FireState
    rest: FireState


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


def turns_of(
    groups: Sequence[Contenders], *, paused: bool, overlap: str, superseded: bool = False
) -> list[Turn]:
    """The states that each group of a job's fires should be in.

    The turn stays with a fire that is leased. Otherwise a retry goes first, then the earliest.
    Whatever `overlap` says, fires wait for a running attempt that an edit has `superseded`: beside
    them it might end last, and its outdated work would be what remains.
    """
    states = [_unopposed(group, paused) for group in groups]
    turns = [Turn(state, state) for state in states]
    if superseded or takes_turns(overlap):
        free = [n for n, state in enumerate(states) if state == "pending"]
        free.sort(key=lambda n: (groups[n].untried, groups[n].due_at, groups[n].scheduled_for))
        for n in free:
            goes = n == free[0] and "leased" not in states
            turns[n] = Turn("pending" if goes else "held", "held")
    return turns


def _unopposed(group: Contenders, paused: bool) -> FireState:
    if group.state == "leased":
        return "leased"
    head = group.state in HEADS
    return waiting_state(paused=paused, head=head, ignores_pause=group.ignores_pause)
