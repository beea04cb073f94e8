"""Discards dead letters. Their runs stay in history."""

from msgspec.structs import replace

from ....domain.callers import Call
from ....domain.models import Counted
from ....domain.problems import Invalid
from ....domain.requests import DeadLetterFilter, DiscardQuery
from ....store.jobs.dead_letters import discard_dead_letters, find_dead_letters
from ....store.letters.ways import Stretch, way_to
from ..filters import dead_letter_filter
from ..manual_fires import fire_ids_of
from .steps import Stepper

STEP = 2000


class Discards:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper

    async def discard(self, call: Call, query: DiscardQuery) -> Counted:
        steps = self._stepper.steps(call, resting=not query.dry_run)
        filtered = any(getattr(query, name) for name in DeadLetterFilter.__struct_fields__)
        if bool(query.fire_id) + filtered + query.all != 1:
            raise Invalid("give exactly one of: `fireId`, filters such as `jobId`, or `all=true`")
        fire_ids = fire_ids_of(query.fire_id, "fireId") or None
        wanted = await steps.take(dead_letter_filter, call, query)
        way = await steps.take(way_to, call.caller.tenant, replace(wanted, fire_ids=fire_ids))
        count, stretch = 0, Stretch()
        while True:
            found = await steps.take(find_dead_letters, way, stretch, STEP)
            count += len(found) if query.dry_run else await steps.take(discard_dead_letters, found)
            if len(found) < STEP:
                return Counted(count=count)
            stretch = Stretch(after=found[-1].place)
