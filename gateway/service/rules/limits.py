"""A tenant's limits."""

from ....domain.callers import Call
from ....domain.jobs.checks import check_name
from ....domain.jobs.refusals import check_conditions, no_such
from ....domain.limits import define_limit, limit_arguments
from ....domain.models import Limit, Page
from ....domain.requests import LimitRequest
from ....store import limits
from ....store.backlog import use_of_limits
from ....store.database import Database
from ....store.jobs.stored import lock_names
from ....store.limits import LimitKey
from ....store.session import Session
from ..access import writer
from ..lookup import existing_name


class Limits:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def put(self, call: Call, name: str, request: LimitRequest) -> Limit:
        tenant, name = writer(call).tenant, check_name(name, "name")
        limit = define_limit(request)
        async with self._db.transaction() as session:
            await _take_turn(session, call, name)
            await limits.put_limit(session, LimitKey(tenant, name), limit)
        # A large backlog takes long to count, and nothing starts under a limit that is locked.
        async with self._db.session() as session:
            use = await use_of_limits(session, tenant, [name])
        return Limit(name=name, **limit_arguments(limit), **use[name]._asdict())

    async def get(self, call: Call, name: str) -> Limit:
        async with self._db.session() as session:
            views = await _views(session, call.caller.tenant, existing_name("limit", name))
        if not views:
            raise no_such("limit", name)
        return views[0]

    async def all(self, call: Call) -> Page[Limit]:
        async with self._db.session() as session:
            return Page(items=await _views(session, call.caller.tenant), next_cursor=None)

    async def delete(self, call: Call, name: str) -> None:
        """Jobs that still name it run without a limit."""
        key = LimitKey(writer(call).tenant, existing_name("limit", name))
        async with self._db.transaction() as session:
            await _take_turn(session, call, key.name)
            if not await limits.delete_limit(session, key):
                raise no_such("limit", name)


async def _take_turn(session: Session, call: Call, name: str) -> None:
    await lock_names(session, call.caller.tenant, [name])
    found = await limits.existing_limits(session, [LimitKey(call.caller.tenant, name)])
    check_conditions(call, "limit", exists=bool(found))


async def _views(session: Session, tenant: str, only: str | None = None) -> list[Limit]:
    found = await limits.read_limits(session, tenant, only)
    use = await use_of_limits(session, tenant, found)
    return [
        Limit(name=name, **limit_arguments(limit), **use[name]._asdict())
        for name, limit in found.items()
    ]
