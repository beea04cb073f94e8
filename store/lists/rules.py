"""Pages of a tenant's limits, alerts and holds, however many it has and however much is due."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ...domain.limits import LimitDefinition
from ..alerts import StoredAlert
from ..holds import StoredHold
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

# What one count may read: due fires of each limit, those of all, keys of all, and pairs of a task
# and a webhook host.
FIRES = 10_000
ALL_FIRES = 20_000
ALL_KEYS = 2_000
STEMS = 400


class Names(NamedTuple):
    """Up to `most` names from `first` to `last`, that have `part` in them in any letter case."""

    first: str = ""
    last: str = "~"
    part: str = ""
    most: int = 1


class KeyUse(NamedTuple):
    key: str  # as a lane has it
    running: int
    due: int
    held: int  # of those that are due
    unserved: int
    is_full: bool

    @property
    def limited(self) -> int:
        return self.due - self.held - self.unserved if self.is_full else 0


class Use(NamedTuple):
    running: int
    keys: list[KeyUse]  # the busiest first
    is_cut: bool  # more may be due

    def due(self) -> dict[str, int]:
        """By the reason for which they wait."""
        counts = {
            "limit": sum(key.limited for key in self.keys),
            "hold": sum(key.held for key in self.keys),
            "worker": sum(key.unserved for key in self.keys),
        }
        return counts | {"capacity": sum(key.due for key in self.keys) - sum(counts.values())}


class AlertState(NamedTuple):
    alert: StoredAlert
    quiet_until: datetime
    has_news: bool


async def list_limits(session: Session, tenant: str, names: Names) -> dict[str, LimitDefinition]:
    rows = await session.records(SQL["limits"], tenant=tenant, **names._asdict())
    return {name: LimitDefinition(*values) for name, *values in rows}


async def count_uses(
    session: Session, tenant: str, limits: Mapping[str, LimitDefinition], served: Collection[str]
) -> dict[str, Use]:
    if not limits:
        return {}
    low, high = lanes_of_tenant(tenant)
    stems = await session.records(SQL["stems"], low=low, high=high, most=STEMS + 1)
    rows = await session.records(
        SQL["uses"],
        low=low,
        high=high,
        names=list(limits),
        keyed=[bool(limit.key_concurrency or limit.key_rate) for limit in limits.values()],
        served=list(served),
        states=[row["state"] for row in stems],
        stems=[row["stem"] for row in stems],
        fires=min(FIRES, ALL_FIRES // len(limits)),
        keys=ALL_KEYS // len(limits),
    )
    keys, running, cut = defaultdict(list), {}, {}
    for name, *of_key, is_cut, all_running in rows:
        keys[name].append(KeyUse(*of_key))
        running[name], cut[name] = all_running, is_cut
    return {
        name: Use(running.get(name, 0), keys[name], cut.get(name) or len(stems) > STEMS)
        for name in limits
    }


async def list_alerts(session: Session, tenant: str, names: Names) -> list[AlertState]:
    rows = await session.records(SQL["alerts"], tenant=tenant, **names._asdict())
    return [AlertState(StoredAlert(*alert), until, has_news) for *alert, until, has_news in rows]


async def list_holds(session: Session, tenant: str, first: str, most: int) -> list[StoredHold]:
    return await session.rows(SQL["holds"], StoredHold, tenant=tenant, first=first, most=most)
