"""Limits, alerts and holds with their state, a page at a time. The API lists them all at once."""

from typing import NamedTuple

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.jobs.checks import check_target, check_text
from ....domain.jobs.refusals import no_such
from ....domain.limits import LimitDefinition
from ....domain.models import Page
from ....store.database import Database
from ....store.holds import StoredHold
from ....store.lists import rules
from ....store.lists.rules import AlertState, Names, Use
from ..access import Access
from ..lookup import existing_name

PAGE = 25
_LONGEST_SOUGHT = 200


class LimitState(NamedTuple):
    name: str
    caps: LimitDefinition
    use: Use


class RuleLists:
    """A cursor is the first name of its page."""

    def __init__(self, db: Database, membership: Membership, access: Access) -> None:
        self._db = db
        self._membership = membership
        self._access = access

    async def limits(self, call: Call, part: str, cursor: str) -> Page[LimitState]:
        return await self._limits(call, _page(part, cursor))

    async def limit(self, call: Call, name: str) -> LimitState:
        for found in (await self._limits(call, _only("limit", name))).items:
            return found
        raise no_such("limit", name)

    async def _limits(self, call: Call, names: Names) -> Page[LimitState]:
        tenant, served = call.caller.tenant, self._membership.roster.executors
        async with self._db.session() as session:
            found = await rules.list_limits(session, tenant, names)
            following = found.popitem()[0] if len(found) > PAGE else None
            uses = await rules.count_uses(session, tenant, found, served)
        items = [LimitState(name, caps, uses[name]) for name, caps in found.items()]
        return Page(items=items, next_cursor=following)

    async def alerts(self, call: Call, part: str, cursor: str) -> Page[AlertState]:
        async with self._db.session() as session:
            found = await rules.list_alerts(session, call.caller.tenant, _page(part, cursor))
        following = found.pop().alert.name if len(found) > PAGE else None
        return Page(items=found, next_cursor=following)

    async def alert(self, call: Call, name: str) -> AlertState:
        async with self._db.session() as session:
            for found in await rules.list_alerts(session, call.caller.tenant, _only("alert", name)):
                return found
        raise no_such("alert", name)

    async def holds(self, call: Call, cursor: str) -> Page[StoredHold]:
        first = _page("", cursor).first
        async with self._db.session() as session:
            found = await rules.list_holds(session, call.caller.tenant, first, PAGE + 1)
        following = found.pop().task if len(found) > PAGE else None
        return Page(items=found, next_cursor=following)

    def check_alert_target(self, target: str) -> None:
        """As a write does, which only gets this far once all else is right."""
        self._access.check_host(check_target(target)[1])


def _page(part: str, cursor: str) -> Names:
    return Names(
        first=check_text(cursor, "cursor", _LONGEST_SOUGHT),
        part=check_text(part, "nameContains", _LONGEST_SOUGHT),
        most=PAGE + 1,
    )


def _only(kind: str, name: str) -> Names:
    name = existing_name(kind, name)
    return Names(name, name)
