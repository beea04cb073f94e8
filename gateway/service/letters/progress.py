"""How far a replay or a discard is.

Recording an attempt knows nothing of replays, so their fires are looked up. That is done a part at
a time, and each part keeps the counts of its last look.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ....domain.claiming.allowance import Allowance
from ....domain.claiming.roster import Roster
from ....domain.firing.lanes import lane_of
from ....store.fires.allowance import allowance_of
from ....store.letters import actions
from ....store.letters.actions import Action
from ....store.letters.shown import ReplayedFire, replayed_fires
from ....store.session import Session

# A state is a word. After `hold`, `worker` and `limit` come a space and the task or the limit.
ENDINGS = ("succeeded", "failed", "aborted", "cancelled", "erased")


class Progress(NamedTuple):
    action: Action
    states: Counter[str]  # of the fires that it has replayed
    as_of: datetime | None  # the oldest look at fires that had not ended
    over_at: datetime | None  # when nothing was seen to be left

    @property
    def untouched(self) -> int:
        """Those that were confirmed, and that no step has met."""
        action = self.action
        return action.confirmed - action.taken - action.cancelled - action.occupied


async def progress_of(session: Session, action: Action) -> Progress:
    counted = await actions.tally(session, action.id) if action.kind == "replay" else []
    states = Counter({row.state: row.fires for row in counted})
    if action.kind == "replay":
        # An erase takes a job's fires out of their parts.
        states += Counter(erased=action.taken - states.total())
    as_of = min((row.oldest_look for row in counted if row.oldest_look), default=None)
    if as_of or action.ended_at is None:
        return Progress(action, states, as_of, None)
    return Progress(action, states, None, max([action.ended_at, *(r.last_look for r in counted)]))


async def look(session: Session, action_id: str, roster: Roster, age: timedelta, most: int) -> int:
    """At so many of the parts whose counts are `age` old. Says how many there were."""
    parts = await actions.stalest_parts(session, action_id, age, most)
    for part, now in parts:
        await look_at(session, action_id, part, roster, now)
    return len(parts)


async def look_at(
    session: Session, action_id: str, part: int, roster: Roster, at: datetime
) -> None:
    fires = await replayed_fires(session, action_id, part)
    counts = Counter(await states_of(session, fires, roster))
    is_over = all(state in ENDINGS for state in counts)
    await actions.note_look(session, action_id, part, at, counts, is_over=is_over)


async def states_of(session: Session, fires: Sequence[ReplayedFire], roster: Roster) -> list[str]:
    allowance = await allowance_of(session, {fire.lane for fire in fires if fire.state})
    return [_state(fire, roster, allowance) if fire.state else _ending(fire) for fire in fires]


def _ending(fire: ReplayedFire) -> str:
    if fire.has_succeeded:
        return "succeeded"
    if fire.job_status is None:
        return "erased"
    if fire.job_status == "CANCELLED" and not fire.is_dead:
        return "cancelled"
    return "aborted" if fire.was_aborted else "failed"


def _state(fire: ReplayedFire, roster: Roster, allowance: Allowance) -> str:
    """What only a person can lift comes first, even for a fire that is not due yet."""
    if fire.is_running:
        return "running"
    if fire.job_status == "PAUSED":
        return "paused"
    task = lane_of(fire.lane).task
    kind, _, name, _ = allowance.obstacle(fire.lane) or ("", "", "", "")
    if kind == "hold":
        return f"hold {name}"
    if task not in roster.executors:
        return f"worker {task}"
    if fire.state == "held":
        return "previousRun"
    if not fire.is_due:
        return "retry" if fire.attempts else "paced"
    return f"limit {name}" if kind and fire.state != "leased" else "capacity"
