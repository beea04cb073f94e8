"""A refusal names its field, and lists the request's other mistakes."""

import pickle

import pytest

from tests.support.command_line import tickwheel
from tests.support.requests import LATER, problem
from tickwheel import AsyncClient, TickwheelError
from tickwheel.domain.problems import MOST_MISTAKES

WRONG_VALUES = {
    "target": "ftp://example.com",
    "headers": {"Host": "a", "a b": "c"},
    "schedule": {"cron": "61 * * * *", "timezone": "Mars", "count": 0},
    "labels": {"a:b": "c"},
    "backoff": {"initial": "soon", "max": "-1s"},
    "timeout": 0,
}
THEIR_FIELDS = [
    *("target", "headers.Host", "headers.a b", "schedule.timezone", "schedule.count"),
    *("schedule.cron", "labels.a:b", "backoff.initial", "backoff.max", "timeout"),
]
NEVER = {"every": "1h", "endAt": "2020-01-01T00:00Z"}


def fields(body):
    first = body["errors"][0]
    assert first == {name: body[name] for name in ("field", "code", "detail")}
    return [error["field"] for error in body["errors"]]


async def test_mistakes_are_listed_with_their_fields(tw):
    await tw.create(**LATER, name="taken")
    a, b = LATER | {"name": "a"}, LATER | {"name": "b"}
    for line, body, status, expected in [
        ("POST jobs", WRONG_VALUES, 422, THEIR_FIELDS),
        ("POST jobs", WRONG_VALUES | {"maxRetry": 1}, 422, ["maxRetry", *THEIR_FIELDS]),
        ("POST jobs", {"taskId": 1, "schedule": {"expression": 1}}, 422, ["type", "schedule.cron"]),
        ("POST jobs", {"deadline": "x"}, 422, ["type", "deadline"]),
        ("POST jobs", LATER | {"limitName": "none"}, 422, ["limitName"]),
        ("POST jobs", [], 422, [None]),
        ("PATCH jobs/taken", {"method": "GET", "name": "a b"}, 422, ["method", "name"]),
        (
            "POST jobs/batch",
            {"jobs": [a | {"timeout": "x"}, 7, b | {"labels": {"k": 1}}]},
            422,
            ["jobs[1]", "jobs[2].labels.k", "jobs[0].timeout"],
        ),
        *(
            (f"{method} jobs/batch", {"jobs": jobs}, 422, expected)
            for method in ("POST", "PUT")
            for jobs, expected in [
                (
                    [a | {"schedule": NEVER}, b | {"timeout": 0}],
                    ["jobs[0].schedule", "jobs[1].timeout"],
                ),
                ([a, b | {"limitName": "none"}], ["jobs[1].limitName"]),
            ]
        ),
        ("PUT jobs/batch", {"jobs": [LATER, a, a]}, 422, ["jobs[0].name", "jobs[2].name"]),
        ("POST jobs/batch", {"jobs": [a, LATER | {"name": "taken"}]}, 409, ["jobs[1].name"]),
        (
            "POST schedules/preview",
            {"schedule": {"every": "x"}, "count": 0},
            422,
            ["count", "schedule.every"],
        ),
        ("PUT limits/l", {"rate": 0, "per": "1ms"}, 422, ["rate", "per"]),
        ("PUT alerts/a", {"target": "x", "cooldown": 0}, 422, ["target", "cooldown"]),
        ("PUT alerts/a", {"on": ["late", "x"]}, 422, ["on[1]", "target"]),
        ("GET jobs?staus=a&limit=0", None, 422, ["staus", "limit"]),
        ("GET jobs?cursor=x", None, 422, ["cursor"]),
        ("GET jobs/absent", None, 404, [None]),
    ]:
        method, path = line.split()
        reply = await tw.request(method, f"/v1/{path}", body)
        assert fields(problem(reply, status)) == expected, (line, body)


@pytest.mark.parametrize("job", [{"x" * 10_000: 1}, WRONG_VALUES])
async def test_the_list_is_bounded(tw, job):
    reply = await tw.request("POST", "/v1/jobs/batch", {"jobs": [job] * 100})
    assert len(fields(problem(reply, 422))) == MOST_MISTAKES
    assert len(reply.body) < 50_000


async def test_nats_the_clients_and_the_command_line_pass_them_on(tw, ask):
    assert fields((await ask("create", WRONG_VALUES)).body) == THEIR_FIELDS
    assert fields((await ask("get", {"jobId": 7})).body) == ["jobId"]

    async with AsyncClient(tw.url, tw.key) as client:
        with pytest.raises(TickwheelError) as caught:
            await client.create(**WRONG_VALUES)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.field, [each.field for each in error.errors]) == ("target", THEIR_FIELDS)

    line = ("jobs", "create", "t", "--timeout=x", "--max-retries=-1")
    first, second = (await tickwheel(tw.url, tw.key, *line, status=2)).stderr.splitlines()
    assert "`maxRetries`" in first
    assert "`timeout`" in second
