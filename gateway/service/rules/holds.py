"""A tenant's holds."""

from difflib import get_close_matches

from ....actors.membership import Membership
from ....domain.callers import Call, Caller
from ....domain.holds import ALL_TASKS, check_held_task
from ....domain.jobs.refusals import check_conditions
from ....domain.models import WEBHOOK, Hold, Page
from ....domain.problems import Invalid, NotFound, quoted
from ....store import holds
from ....store.database import Database
from ....store.holds import StoredHold
from ....store.jobs.stored import lock_names
from ....store.session import Session
from ..access import writer


class Holds:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership

    async def put(self, call: Call, task: str) -> tuple[Hold, bool]:
        """The hold, and whether it is new.

        A task that the tenant may not run can be held: it may have jobs from before that rule.
        """
        caller, task = writer(call), check_held_task(task)
        async with self._db.transaction() as session:
            present = await _take_turn(session, call, task)
            hold = present.get(task) or await holds.put_hold(session, caller.tenant, task)
        # Also if the hold was there: the request that made it may not have got this far.
        async with self._db.transaction() as session:
            await holds.void_held_claims(session, caller.tenant)
        return Hold(*hold, warnings=self._warnings(caller, task)), task not in present

    async def all(self, call: Call) -> Page[Hold]:
        async with self._db.session() as session:
            present = await holds.list_holds(session, call.caller.tenant)
        return Page(items=[Hold(*hold) for hold in present.values()], next_cursor=None)

    async def delete(self, call: Call, task: str) -> None:
        """Lifts this one hold: that on all tasks and that on one of them are apart."""
        tenant, absent = writer(call).tenant, f"there is no hold on {quoted(task)}"
        try:
            task = check_held_task(task)
        except Invalid:
            raise NotFound(absent) from None
        async with self._db.transaction() as session:
            present = await _take_turn(session, call, task)
            if task not in present:
                if ALL_TASKS in present:
                    absent += f" itself: lift the hold on `{ALL_TASKS}`, which stops every task"
                raise NotFound(absent)
            await holds.delete_hold(session, tenant, task)

    def _warnings(self, caller: Caller, task: str) -> list[str]:
        if task == ALL_TASKS:
            return []
        known = self._membership.roster.offered | {WEBHOOK}
        if caller.tasks is not None and task not in caller.tasks:
            warning = f"the tenant may not run `{task}`"
        elif task not in known:
            warning = f"no worker has ever offered the task `{task}`"
        else:
            return []
        near = get_close_matches(task, known if caller.tasks is None else known & {*caller.tasks})
        return [f"{warning}: did you mean `{'` or `'.join(near)}`?" if near else warning]


async def _take_turn(session: Session, call: Call, task: str) -> dict[str, StoredHold]:
    await lock_names(session, call.caller.tenant, [task])
    present = await holds.list_holds(session, call.caller.tenant)
    check_conditions(call, "hold", exists=task in present)
    return present
