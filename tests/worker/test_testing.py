"""How a function's signature is read, seen through `run_task`."""

import functools
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated, TypedDict

import msgspec
import pydantic
import pytest

from tickwheel import Context, Fail, Retry
from tickwheel.domain.problems import Invalid
from tickwheel.testing import run_task

if TYPE_CHECKING:
    from decimal import Decimal


@dataclass
class AsDataclass:
    day: date


class AsStruct(msgspec.Struct):
    day: date


class AsDict(TypedDict):
    day: date


class AsModel(pydantic.BaseModel, strict=True):
    day: date


def taking(annotation):
    def task(payload):
        return payload

    task.__annotations__["payload"] = annotation
    return task


@pytest.mark.parametrize("kind", [AsDataclass, AsStruct, AsDict, AsModel])
def test_the_payload_is_decoded_by_its_annotation(kind):
    sent, expected = {"day": "2027-03-01"}, kind(day=date(2027, 3, 1))
    assert run_task(taking(kind), sent) == expected
    assert run_task(taking(kind), expected) == expected
    assert run_task(taking(kind.__name__), sent) == expected
    assert run_task(taking(list[kind]), [sent]) == [expected]
    assert run_task(taking(kind | None), None) is None


@pytest.mark.parametrize("kind", [AsDataclass, AsStruct, AsDict, AsModel, AsModel | None])
def test_a_payload_that_does_not_fit_fails_for_good_and_names_the_field(kind):
    with pytest.raises(Fail, match=r"(?s)does not fit .*task.*day") as failure:
        run_task(taking(kind), {"day": "soon"})
    assert failure.value.code == "invalid_payload"


def test_constraints_in_the_annotation_hold():
    with pytest.raises(Fail, match=">= 1"):
        run_task(taking(Annotated[int, msgspec.Meta(ge=1)]), 0)


@pytest.mark.parametrize("task", [lambda payload: payload, taking(dict), taking(object)])
def test_plain_json_keeps_big_integers_and_nul(task):
    payload = {"n": [9_223_372_036_854_775_807, -(10**40) - 1], "s": "a\0b", "f": 0.1}
    assert run_task(task, payload) == payload


def passed_through(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def by_annotation(run: Context, data: int):
    return data, run.attempt


def by_text(data: "int", run: "Context") -> "Decimal":
    return data, run.attempt


class Service:
    def method(self, payload, ctx):
        return payload, ctx.attempt

    async def __call__(self, payload: "int", ctx):
        return payload, ctx.attempt


@pytest.mark.parametrize(
    "task",
    [
        lambda payload, ctx: (payload, ctx.attempt),
        lambda ctx, payload, /: (payload, ctx.attempt),
        lambda *, option=0, ctx, payload: (payload + option, ctx.attempt),
        lambda payload, option=0, ctx=None: (payload + option, ctx.attempt),
        lambda ctx, **_: (7, ctx.attempt),
        lambda: (7, 2),
        by_annotation,
        by_text,
        passed_through(by_text),
        Service().method,
        Service(),
        functools.partial(lambda db, payload, ctx: (payload, ctx.attempt), "db"),
    ],
)
def test_payload_and_context_find_their_parameters(task):
    assert run_task(task, 7, attempt=2) == (7, 2)


def test_a_default_stands_in_for_a_missing_payload():
    def task(days: int = 30):
        return days

    assert (run_task(task), run_task(task, 1)) == (30, 1)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (lambda user, day: None, "nothing for `day`"),
        (taking(Service), "cannot be read as"),
        (taking("Decimal"), "'Decimal' is not defined"),
        (lambda: (yield), "yields"),
    ],
)
def test_a_function_that_could_never_run_is_explained(task, message):
    with pytest.raises(Invalid, match=message):
        run_task(task)


def test_the_context_has_what_was_given_and_one_fire_id_for_all_attempts():
    time = datetime(2027, 3, 1, tzinfo=UTC)
    first = run_task(lambda ctx: ctx, scheduled_for=time)
    ctx = run_task(
        lambda ctx: ctx,
        task="t",
        tenant="a",
        scheduled_for=time,
        attempt=2,
        fence=9,
        cancelled=True,
    )
    assert (ctx.task, ctx.tenant, ctx.scheduled_for, ctx.fence) == ("t", "a", time, 9)
    assert (ctx.fire_id, ctx.trace_id) == (first.fire_id, first.trace_id)
    assert (first.cancelled, ctx.cancelled) == (False, True)


async def test_an_async_task_is_awaited_in_an_async_test():
    async def task():
        raise Retry(after="2m")

    with pytest.raises(Retry) as retry:
        await run_task(task)
    assert retry.value.after == 120
