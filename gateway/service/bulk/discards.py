"""Discards dead letters. Their runs stay in history."""

from ....domain.callers import Call
from ....domain.models import Counted
from ....domain.problems import Invalid
from ....domain.requests import DeadLetterFilter, DiscardQuery
from ....store.jobs.dead_letters import Place, discard_dead_letters, find_dead_letters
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
        count = 0
        before: Place | None = None
        while True:
            found = await steps.take(
                find_dead_letters, call.caller.tenant, wanted, fire_ids, STEP, before
            )
            count += len(found) if query.dry_run else await steps.take(discard_dead_letters, found)
            if len(found) < STEP:
                return Counted(count=count)
            before = found[-1]
