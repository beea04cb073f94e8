"""The clients keep up with the API's routes."""

import inspect
import re
import typing

import msgspec
import pytest

from tickwheel import Client
from tickwheel.client.calls import Listing, Whole
from tickwheel.client.job_methods import JobMethods
from tickwheel.domain.schedule import Schedule
from tickwheel.gateway.routes import ROUTES


def described(method, **changes):
    """The call that a method makes when each of its arguments is given."""
    describe = inspect.unwrap(method)
    arguments = {}
    for name, parameter in list(inspect.signature(describe).parameters.items())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            (fields,) = typing.get_args(parameter.annotation)
            arguments |= dict.fromkeys(fields.__optional_keys__ - {"schedule"}, "x")
        else:
            arguments[name] = "x"
    special = {"labels": {"k": "v"}, "jobs": [], "limit": 1, "wait": 1}
    arguments |= {name: value for name, value in (special | changes).items() if name in arguments}
    call = describe(None, **arguments)
    return call.page if isinstance(call, Listing) else call


METHODS = [m for _, m in inspect.getmembers(Client) if hasattr(m, "__wrapped__")]
CALLS = [described(method) for method in METHODS] + [described(Client.runs, job=None)]
BY_ROUTE = {(call.method, call.path): call for call in CALLS}


def names(struct):
    return {field.encode_name for field in msgspec.structs.fields(struct)}


@pytest.mark.parametrize("name", ROUTES)
def test_every_route_has_a_method_that_can_give_each_of_its_fields(name):
    route = ROUTES[name]
    call = BY_ROUTE[route.method, re.sub(r"\{\w+\}", "x", route.path)]
    paging = {"cursor", "limit"} if isinstance(call.answer, Whole) else {"cursor"}
    alike = [c for c in CALLS if (c.method, c.path) == (call.method, call.path)]
    assert {field for c in alike for field in c.query} == names(route.query) - paging
    assert set(call.body or ()) == names(route.body) - ({"name"} if name == "putJob" else set())
    assert (call.answer.wrapper if isinstance(call.answer, Whole) else call.answer) == route.answer
    assert (call.idempotency_key is not None) == route.idempotent
    # Only a single job has a version. Other routes take a condition on existence alone.
    assert (call.if_version is not None) == (route.conditional and "{jobId}" in route.path)


def test_every_field_of_a_schedule_is_an_argument():
    assert set(described(JobMethods.create.describe).body["schedule"]) == names(Schedule)
