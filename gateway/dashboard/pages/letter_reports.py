"""Puts the progress of a replay or a discard into words."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ....domain.holds import ALL_TASKS
from ....domain.text.phrases import counted, span
from ...service.letters.progress import ENDINGS, Progress
from ..visit import address

Tone = Literal["bad", "warn", "busy", "good", "quiet"]

# Of the tasks or limits that fires wait for, so many are named.
_NAMED = 3
# Counts that are older than this say so.
_CURRENT = timedelta(seconds=15)


class State(NamedTuple):
    tone: Tone
    words: str  # they follow a number
    link: tuple[str, str] | None = None


class Report(NamedTuple):
    progress: Progress
    address: str
    title: str
    tone: Tone
    summary: str
    lines: list[tuple[int, State]]  # they add up to the number that was confirmed
    finished: int
    age: str | None  # of the oldest count, unless it is current


_PLAIN = {
    "succeeded": State("good", "succeeded"),
    "failed": State("bad", "failed again", ("Dead letters", address("dead-letters"))),
    "aborted": State("warn", "aborted or given up"),
    "cancelled": State("warn", "cancelled with the job"),
    "erased": State("warn", "erased with the job"),
    "running": State("busy", "running"),
    "paused": State(
        "warn",
        "waiting because the job is paused",
        ("Paused jobs", address("jobs", status="PAUSED")),
    ),
    "hold": State("warn", "waiting because other tasks are on hold", ("Holds", address("holds"))),
    "worker": State("warn", "waiting for workers of other tasks", ("Tasks", address("tasks"))),
    "limit": State("busy", "waiting for other limits", ("Limits", address("limits"))),
    "previousRun": State("busy", "waiting for an earlier fire of the job"),
    "retry": State("warn", "waiting for a retry"),
    "capacity": State("busy", "waiting for a free slot"),
    "paced": State("busy", "waiting to start at the replay's pace"),
}
_GONE = "somebody has already replayed or discarded {}, or erased the job"


def state_of_fire(state: str) -> State:
    kind, _, name = state.partition(" ")
    if not name:
        return _PLAIN[kind]
    if kind == "worker":
        words = f"waiting because no worker offers `{name}`"
        return State("warn", words, ("Tasks and workers", address("tasks")))
    if kind == "limit":
        words = f"waiting for the limit `{name}`"
        return State("busy", words, ("The limit", address("limits", name=name)))
    held = "all tasks are" if name == ALL_TASKS else f"`{name}` is"
    link = "The hold", address("holds", task=name)
    return State("warn", f"waiting because {held} on hold", link)


def report_of(progress: Progress, now: datetime) -> Report:
    action = progress.action
    lines = [line for line in (*_taken(progress), *_left(progress)) if line[0]]
    summary = "; ".join(f"{count:,} {state.words}" for count, state in lines)
    age = None
    if progress.as_of and now - progress.as_of > _CURRENT:
        age = span((now - progress.as_of).total_seconds())
        summary += f" (as of {age} ago)"
    tones = {state.tone for _, state in lines}
    gravest: tuple[Tone, ...] = ("bad", "warn", "busy", "good")
    unfinished = sum(count for state, count in progress.states.items() if state not in ENDINGS)
    return Report(
        progress,
        address(f"dead-letters/progress/{action.id}"),
        f"{action.kind.capitalize()} of {counted(action.confirmed, 'dead letter')}",
        next(tone for tone in gravest if tone in tones),
        summary,
        lines,
        action.confirmed - unfinished - (0 if action.ended_at else progress.untouched),
        age,
    )


def _taken(progress: Progress) -> list[tuple[int, State]]:
    if progress.action.kind == "discard":
        return [(progress.action.taken, State("good", "discarded"))]
    named: Counter[str] = Counter()
    shown: Counter[str] = Counter()
    for state, count in sorted(progress.states.items(), key=lambda item: (-item[1], item[0])):
        named[kind := state.partition(" ")[0]] += 1
        shown[state if named[kind] <= _NAMED else kind] += count
    in_order = sorted(shown, key=lambda state: list(_PLAIN).index(state.partition(" ")[0]))
    return [(shown[state], state_of_fire(state)) for state in in_order]


def _left(progress: Progress) -> list[tuple[int, State]]:
    action, count = progress.action, progress.untouched
    done = f"{action.kind}ed"
    if action.ended_at is None:
        rest = State("busy", f"still to be {done}")
    elif action.stopped:
        rest = State("warn", f"not {done}, since the {action.kind} was stopped: {action.stopped}")
    else:
        rest = State("warn", f"not {done}, since {_GONE.format('it' if count == 1 else 'them')}")
    return [
        (action.cancelled, State("warn", "not replayed, since the job is cancelled")),
        (action.occupied, State("warn", "not replayed, since the job has a fire for that time")),
        (count, rest),
    ]
