"""One step of a replay or a discard: the next few letters, the oldest first."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from ....domain.callers import Call
from ....domain.claiming.roster import Roster
from ....store.jobs.dead_letters import Left, count_left, discard_dead_letters, find_dead_letters
from ....store.letters import actions
from ....store.letters.ways import Stretch, way_to
from ....store.session import Session
from ..manual_fires import replay_letters
from .progress import look_at

STEP = {"replay": 500, "discard": 2000}
# The most letters that a step tests against its filter.
_TESTED = 20_000


async def take_step(
    session: Session, call: Call, action_id: str, now: datetime, roster: Roster
) -> bool:
    """Says whether this node is to take another."""
    if (action := await actions.lock_unended(session, action_id)) is None:
        return False
    rest, most = action.rest, min(STEP[action.kind], action.room)
    way = await way_to(session, call.caller.tenant, rest.wanted)
    stretch = await way.window(session, Stretch(newest_first=False, after=rest.after), _TESTED)
    found = await find_dead_letters(session, way, stretch, most)
    left = Left(0, 0)
    if action.kind == "discard":
        taken = await discard_dead_letters(session, found)
    else:
        first_due = max(now, rest.next_due or now)
        fires = await replay_letters(
            session, call, found, first_due, rest.rate, until=rest.wanted.end
        )
        if taken := len(fires):
            added_at = await actions.add_part(session, action_id, action.taken, fires)
            await look_at(session, action_id, action.taken, roster, added_at)
        if taken < len(found):
            left = await count_left(session, found)
        rest = replace(rest, next_due=first_due + timedelta(seconds=taken / rest.rate))
    after = found[-1].place if len(found) == most else stretch.up_to
    more = after is not None and taken + sum(left) < action.room
    await actions.note_step(
        session, action_id, taken, left, replace(rest, after=after) if more else None
    )
    return more
