"""What holds and limits allow lanes, and the log of starts that rates are judged by."""

from collections import Counter
from collections.abc import Collection, Mapping

from ...domain.claiming.allowance import Allowance, Leased, Room, Rule
from ..session import Session
from ..statements import listed, statements_of

SQL = statements_of(__file__)


async def allowance_of(
    session: Session, lanes: Collection[str], *, claims_count: bool = True
) -> Allowance:
    """With `claims_count`, what is left once the fires that are claimed have started too."""
    if not lanes:
        return Allowance((), ())
    rooms = await session.rows(SQL["rooms"], Room, lanes=listed(lanes))
    counted = [
        room.lane
        for room in rooms
        if room.concurrency or room.key_concurrency
        or (claims_count and (room.opens_at or room.key_opens_at))
    ]  # fmt: skip
    leased: list[Leased] = []
    if counted:
        leased = await session.rows(
            SQL["leased_under_limits"], Leased, lanes=listed(counted), claims_count=claims_count
        )
    return Allowance(rooms, leased)


async def lock_free_limits(session: Session, lanes: Collection[str]) -> set[str]:
    """Locks the limits of these lanes, and gives the lanes whose limit someone else has locked."""
    return set(await session.column(SQL["lock_free_limits"], lanes=listed(lanes)))


async def log_starts(session: Session, allowance: Allowance, started: Mapping[str, int]) -> None:
    """Counts starts, by lane, against the rates of locked limits and their keys."""
    counts: Counter[Rule] = Counter()
    for lane, count in started.items():
        for rule in allowance.rules[lane]:
            if allowance.left[rule].opens_at:
                counts[rule] += count
    if counts:
        await session.run(
            SQL["log_starts"],
            tenants=listed([tenant for _, tenant, _, _ in counts]),
            names=listed([name for _, _, name, _ in counts]),
            keys=listed([key if kind == "key" else None for kind, _, _, key in counts]),
            counts=listed(counts.values()),
        )
