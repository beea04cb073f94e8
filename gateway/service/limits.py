"""A tenant's limits."""

from collections.abc import Sequence

from ...domain.callers import Call
from ...domain.jobs.validation import check_name
from ...domain.limits import define_limit
from ...domain.models import Limit, Page
from ...domain.requests import LimitRequest
from ...domain.timing.durations import format_duration
from ...store import limits
from ...store.database import Database
from ...store.jobs.stored import lock_names
from ...store.limits import LimitKey
from ...store.session import Session
from .access import writer
from .lookup import check_conditions, existing_name, no_such


class Limits:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def put(self, call: Call, name: str, request: LimitRequest) -> Limit:
        tenant, name = writer(call).tenant, check_name(name, "name")
        limit = define_limit(request)
        async with self._db.transaction() as session:
            await _take_turn(session, call, name)
            await limits.put_limit(session, LimitKey(tenant, name), limit)
            return (await _views(session, tenant, [name]))[0]

    async def get(self, call: Call, name: str) -> Limit:
        async with self._db.session() as session:
            views = await _views(session, call.caller.tenant, [existing_name("limit", name)])
        if not views:
            raise no_such("limit", name)
        return views[0]

    async def all(self, call: Call) -> Page[Limit]:
        tenant = call.caller.tenant
        async with self._db.session() as session:
            items = await _views(session, tenant, await limits.limit_names(session, tenant))
        return Page(items=items, next_cursor=None)

    async def delete(self, call: Call, name: str) -> None:
        """Jobs that still name it run without a limit."""
        key = LimitKey(writer(call).tenant, existing_name("limit", name))
        async with self._db.transaction() as session:
            await _take_turn(session, call, key.name)
            if not await limits.delete_limit(session, key):
                raise no_such("limit", name)


async def _take_turn(session: Session, call: Call, name: str) -> None:
    await lock_names(session, call.caller.tenant, [name])
    found = await limits.existing_limits(session, call.caller.tenant, [name])
    check_conditions(call, "limit", exists=bool(found))


async def _views(session: Session, tenant: str, names: Sequence[str]) -> list[Limit]:
    _, states = await limits.limit_states(session, [LimitKey(tenant, name) for name in names])
    return [
        Limit(
            name=name,
            concurrency=state.concurrency,
            rate=state.rate,
            per=None if state.per is None else format_duration(state.per),
            running=state.running,
        )
        for (_, name), state in sorted(states.items())
    ]
