"""Turns the filters and cursors of list requests into what the store takes."""

import base64
from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from ...domain.callers import Call
from ...domain.claiming.roster import Roster
from ...domain.ids import BUCKETS, as_uuid, from_microseconds, microseconds
from ...domain.jobs.checks import check_name, check_task, check_text, parse_labels
from ...domain.jobs.refusals import no_such
from ...domain.jobs.search import JobSearch
from ...domain.models import Alert, Hold, Limit, Page, TaskInfo
from ...domain.problems import Invalid, quoted
from ...domain.requests import DeadLetterFilter, JobQuery, NamedQuery, RunQuery
from ...domain.timing.times import LATEST, parse_time
from ...store.jobs.definitions import label_texts
from ...store.jobs.history import RunFilter
from ...store.jobs.selection import ever_named
from ...store.letters.ways import LetterFilter
from ...store.lists.conditions import JobFilter, Wait
from ...store.lists.orders import BY_DUE_TIME, BY_NAME, BY_WAIT, LAST_ID, NEWEST, Order, Place
from ...store.session import Session
from .lookup import existing_name

T = TypeVar("T")
Named = TypeVar("Named", Alert, Hold, Limit, TaskInfo)

# The parts of cursors. A cursor comes from outside, so each is checked as it is decoded.
Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
JobId = Annotated[str, Meta(pattern=r"\A[0-7][0-9a-f]{7}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
Name = Annotated[str, Meta(pattern=r"\A[!-~]*\Z")]
Number = Annotated[int, Meta(ge=0, le=1 << 62)]
Microseconds = Annotated[int, Meta(ge=0, le=1 << 57)]
_DueTime = Annotated[int, Meta(ge=0, le=microseconds(LATEST.replace(year=9999)))]
_Lane = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
_Bucket = Annotated[int, Meta(ge=0, lt=BUCKETS)]

_ORDERS = {"createdAt": NEWEST, "name": BY_NAME, "nextRunAt": BY_DUE_TIME}


def cursor_of(*position: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).rstrip(b"=").decode()


def position_of(cursor: str | None, kind: type[T]) -> T | None:
    if not cursor:
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Invalid(
            "`cursor` is not a `nextCursor` of this list", code="bad_cursor", field="cursor"
        ) from None


async def page_by_name(whole: Awaitable[Page[Named]], query: NamedQuery) -> Page[Named]:
    items = (await whole).items
    (after,) = position_of(query.cursor, tuple[Name]) or ("",)
    rest = [item for item in items if _name(item) > after]
    page = rest[: query.limit]
    return Page(items=page, next_cursor=cursor_of(_name(page[-1])) if rest[len(page) :] else None)


def _name(item: Named) -> str:
    return item.task if isinstance(item, Hold) else item.name


def job_filter(query: JobQuery) -> JobFilter:
    return JobFilter(
        status=query.status,
        task=query.type and check_task(query.type, "type"),
        last_status=query.last_run_status,
        labels=label_texts(parse_labels(query.label)),
        start=_time(query.start_time, "startTime"),
        end=_time(query.end_time, "endTime"),
        name_prefix=query.name_prefix and check_text(query.name_prefix, "namePrefix"),
        name_part=check_text(query.name_contains or "", "nameContains").strip().lower() or None,
        limit_name=check_name(query.limit_name, "limitName") if query.limit_name else None,
        failing=query.failing,
        waiting=query.waiting,
    )


def job_order(query: JobQuery, wanted: JobFilter) -> Order:
    if query.order:
        return _ORDERS[query.order]
    return BY_NAME if wanted.name_prefix is not None or wanted.name_part else NEWEST


def searched(call: Call, search: JobSearch, roster: Roster) -> tuple[JobFilter, Order]:
    """Jobs with a due fire go by how long it has waited, unless something else sets the order."""
    wanted = job_filter(search)._replace(ids=job_ids_of(search.job_id), overdue=search.overdue)
    order = job_order(search, wanted)
    if search.waiting_for:
        wait = Wait(search.waiting_for, call.caller.tenant, list(roster.executors))
        wanted = wanted._replace(wait=wait)
        if wait.is_due and order is NEWEST and not search.order:
            order = BY_WAIT
    return wanted, order


def job_ids_of(texts: Sequence[str]) -> list[str]:
    for text in texts:
        if not as_uuid(text):
            raise Invalid(f"`jobId` must be a job's id, not {quoted(text)}", field="jobId")
    return list(dict.fromkeys(text.strip().lower() for text in texts))


def job_cursor(order: Order, place: Place) -> str:
    *key, job_id = place
    if order.is_by_time:
        key[0] = microseconds(key[0])
    return cursor_of(job_id, *key or [""])


def job_place(order: Order, cursor: str | None) -> Place | None:
    if order.is_by_time:
        due = position_of(cursor, tuple[JobId, _DueTime, _Lane, _Bucket])
        return due and (from_microseconds(due[1]), due[2], due[3], due[0])
    last = position_of(cursor, tuple[JobId, Name])
    return last and (last[::-1] if order is BY_NAME else last[:1])


def run_filter(query: RunQuery | DeadLetterFilter) -> RunFilter:
    return RunFilter(
        status=query.status if isinstance(query, RunQuery) else None,
        task=query.type and check_task(query.type, "type"),
        error_code=query.error_code and check_text(query.error_code, "errorCode"),
        labels=label_texts(parse_labels(query.label)),
        start=_time(query.start_time, "startTime"),
        end=_time(query.end_time, "endTime"),
    )


async def dead_letter_filter(session: Session, call: Call, query: DeadLetterFilter) -> LetterFilter:
    """A name stands for every job that has had it."""
    job_id = name = None
    if query.job_id is not None and not (job_id := as_uuid(query.job_id)):
        name = existing_name("job", query.job_id)
        if not await ever_named(session, call.caller.tenant, name, LAST_ID, 1):
            raise no_such("job", name)
    runs = run_filter(query)
    return LetterFilter(
        job_id=job_id,
        job_name=name,
        task=runs.task,
        error_code=runs.error_code,
        labels=runs.labels,
        start=runs.start,
        end=runs.end,
    )


def _time(text: str | None, field: str) -> datetime | None:
    return None if text is None else parse_time(text, field)
