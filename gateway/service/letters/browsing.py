"""Shows dead letters with their causes, and counts those that an action would take."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ....domain.callers import Call
from ....domain.ids import as_uuid, from_microseconds, microseconds
from ....domain.problems import Invalid, quoted
from ....domain.requests import DeadLetterFilter
from ....store.cluster import postgres_time
from ....store.database import Database
from ....store.jobs.dead_letters import find_dead_letters
from ....store.letters import causes
from ....store.letters.causes import Rank
from ....store.letters.shown import Letter, read_letters
from ....store.letters.ways import LetterFilter, Place, Stretch, Way, way_to
from ....store.session import Session
from ..access import writer
from ..filters import Id, Microseconds, Number, cursor_of, dead_letter_filter, position_of
from ..manual_fires import fire_ids_of

LETTERS_SHOWN = 50
CAUSES_SHOWN = 10
# The most that a page reads of letters that it must test or group, and of the causes' counts.
LETTERS_READ = 5000
CAUSES_READ = 120_000
_COUNTING_STEP = 5000
# A count that is taken up later than this begins again, as after Back or from a bookmark.
_TALLY_KEPT = timedelta(seconds=10)
# Of no more than so many, a confirmation says which cannot be replayed.
_CHECKED = 1000

_Position = tuple[Microseconds, Id]


class Choice(NamedTuple):
    """Some dead letters, as a request names them."""

    query: DeadLetterFilter
    cause: str = ""
    fire_ids: Sequence[str] | None = None


class Cause(NamedTuple):
    id: str
    letters: int
    first_at: datetime
    newest: Letter


class Causes(NamedTuple):
    items: list[Cause]
    next_cursor: str | None
    letters: int  # of all that match, on any page
    is_cut: bool  # more letters may match
    are_cut: bool  # and the causes that are shown may have some of them
    at: datetime | None  # when `letters` was read, if from the causes' counts


class Listing(NamedTuple):
    causes: Causes
    letters: list[Letter]
    next_cursor: str | None


class Census(NamedTuple):
    """What there is to confirm."""

    letters: int
    replayable: int | None  # None if they are too many to tell
    until: datetime  # what fails from then on is not counted
    causes: Causes


class Counting(NamedTuple):
    """A census that is under way."""

    letters: int  # so far
    cursor: str


class _Tally(NamedTuple):
    """It travels in a cursor, so any node can go on. A false one cannot widen an action."""

    until: Microseconds
    at: Microseconds  # of its last step
    letters: Number = 0
    after: _Position | None = None
    is_whole: bool = False


class Letters:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def listing(
        self, call: Call, choice: Choice, cursor: str | None, causes_cursor: str | None
    ) -> Listing:
        """The newest letters and the largest causes. A short page may have a next one."""
        after = _place(position_of(cursor, tuple[Microseconds, Id]))
        rank = Rank(*position_of(causes_cursor, tuple[Number, Id]) or ())
        async with self._db.session() as session:
            way = await way_to(session, call.caller.tenant, await filter_of(session, call, choice))
            stretch = await way.window(session, Stretch(after=after), LETTERS_READ)
            found = await find_dead_letters(session, way, stretch, LETTERS_SHOWN + 1)
            page = found[:LETTERS_SHOWN]
            letters = await read_letters(session, [letter.fire_id for letter in page])
            grouped = await _causes(session, way, rank)
        last = page[-1].place if found[LETTERS_SHOWN:] else stretch.up_to
        onward = cursor_of(*_position(last)) if last else None
        return Listing(grouped, list(letters.values()), onward)

    async def census(
        self, call: Call, choice: Choice, cursor: str | None, shown: tuple[int, datetime] | None
    ) -> Census | Counting:
        """Where there is more to read than a page may, it takes several calls to count.

        `shown` is the count and `until` of an earlier census, which this one is not to go beyond.
        """
        tenant, tally = writer(call).tenant, position_of(cursor, _Tally)
        async with self._db.session() as session:
            way = await way_to(session, tenant, await filter_of(session, call, choice))
            now = await postgres_time(session)
            if shown:
                count, until = shown
                way = way._replace(wanted=replace(way.wanted, end=until))
                tally = _Tally(microseconds(until), microseconds(now), count, is_whole=True)
            if tally and now - from_microseconds(tally.at) > _TALLY_KEPT:
                tally = None
            if tally and not tally.is_whole:
                return await _count_on(session, way, tally, now)
            grouped = await _causes(session, way, Rank())
            until = shown[1] if shown else grouped.at or await postgres_time(session)
            if grouped.is_cut and choice.fire_ids is None:
                if tally is None:
                    return _counting(_Tally(microseconds(until), microseconds(now)))
                return Census(tally.letters, None, from_microseconds(tally.until), grouped)
            if (count := grouped.letters) > _CHECKED:
                return Census(count, None, until, grouped)
            way = way._replace(wanted=replace(way.wanted, end=until))
            found = await find_dead_letters(session, way, Stretch(), count, replayable=True)
        return Census(count, len(found), until, grouped)


async def _count_on(session: Session, way: Way, tally: _Tally, now: datetime) -> Counting:
    way = way._replace(wanted=replace(way.wanted, end=from_microseconds(tally.until)))
    stretch = await way.shortened(session, Stretch(after=_place(tally.after)), _COUNTING_STEP)
    letters = tally.letters + await causes.count_letters(session, way, stretch)
    after = stretch.up_to and _position(stretch.up_to)
    return _counting(_Tally(tally.until, microseconds(now), letters, after, after is None))


def _counting(tally: _Tally) -> Counting:
    return Counting(tally.letters, cursor_of(*tally))


def _position(place: Place) -> _Position:
    return microseconds(place.failed_at), place.fire_id


def _place(position: _Position | None) -> Place | None:
    return position and Place(from_microseconds(position[0]), position[1])


async def filter_of(session: Session, call: Call, choice: Choice) -> LetterFilter:
    if (cause := as_uuid(choice.cause)) is None and choice.cause:
        raise Invalid(f"`cause`: {quoted(choice.cause)} is not a cause's id", field="cause")
    fire_ids = None if choice.fire_ids is None else fire_ids_of(choice.fire_ids, "fireId")
    wanted = await dead_letter_filter(session, call, choice.query)
    return replace(wanted, cause=cause, fire_ids=fire_ids)


async def _causes(session: Session, way: Way, after: Rank) -> Causes:
    tenant, wanted, at, are_cut = way.tenant, way.wanted, None, False
    if way.keys and way.column in ("cause", "tenant") and wanted.takes_whole_causes:
        count, is_cut, at = await causes.total_of_causes(session, tenant, wanted, CAUSES_READ)
        groups = await causes.largest_causes(session, tenant, wanted, after, CAUSES_SHOWN + 1)
    else:
        stretch = await way.window(session, Stretch(), LETTERS_READ)
        groups = await causes.group_letters(session, way, stretch, LETTERS_READ)
        count = sum(group.letters for group in groups)
        is_cut = are_cut = stretch.up_to is not None or count == LETTERS_READ
        groups = [group for group in groups if (group.rank, group.cause) < after]
    page = groups[:CAUSES_SHOWN]
    newest = await read_letters(session, [group.fire_id for group in page])
    items = {
        group.cause: Cause(group.cause, group.letters, group.first_at, newest[group.fire_id])
        for group in sorted(page, key=lambda group: -group.letters)
        if group.fire_id in newest
    }
    onward = cursor_of(page[-1].rank, page[-1].cause) if groups[CAUSES_SHOWN:] else None
    return Causes(list(items.values()), onward, count, is_cut, are_cut, at)
