"""The clients and the command line take answers from a release that knows more than they do."""

import json
from functools import partial
from importlib.metadata import version

import pytest
from aiohttp import web

from tests.support.command_line import tickwheel
from tests.support.installation import SUCCESS, serve_receiver

FILE = """
alerts: [{name: ops, target: "http://127.0.0.1:9/", on: [failed]}]
jobs: [{name: j, type: t, schedule: {every: 1y}}]
"""
NEW_VALUES = {
    "status": "PARKED",
    "waitingFor": "moon",
    "action": "parked",
    "on": ["parked"],
    "overlap": "merge",
    "catchUp": "some",
    "timezone": "Mars/Olympus",
}


@pytest.fixture
async def later(tw):
    """Passes requests on to a node, and puts `later.values` and a new field into its answers."""

    def changed(value):
        if isinstance(value, list):
            return [changed(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: inner if key in ("labels", "headers") else server.values.get(key, changed(inner))
            for key, inner in value.items()
        } | {"novelty": {"a": 1}}

    async def relay(request):
        reply = await tw.request(request.method, request.path, data=request.body or None)
        answer = changed(reply.json) if reply.status < 300 else reply.json
        return web.json_response(answer, status=reply.status)

    async def succeed(attempt):
        return SUCCESS

    await tw.executor({"t": succeed})
    await tickwheel(tw.url, tw.key, "apply", "-", stdin=FILE)
    await tw.post("/v1/jobs/j/trigger")
    await tw.until({"jobId": "j"}, attempts=1, status="SCHEDULED")
    async with serve_receiver() as server:
        server.respond, server.values = relay, NEW_VALUES
        yield server


@pytest.fixture
def run(tw, later):
    return partial(tickwheel, later.url, tw.key)


async def test_a_client_passes_on_what_it_does_not_know(tw, later, connect):
    client = connect(later.url, tw.key)
    (job,) = await client.jobs()
    assert (job.status, job.waiting_for, job.last_run.status) == ("PARKED", "moon", "PARKED")
    assert (job.overlap, job.catch_up, job.schedule.every) == ("merge", "some", "1y")
    assert {event.action for event in await client.events(job)} == {"parked"}
    assert (await client.get_alert("ops")).on == ["parked"]
    assert later.requests[0].headers["User-Agent"] == f"tickwheel-python/{version('tickwheel')}"


async def test_commands_show_what_they_do_not_know(run, later):
    for line, shown in {
        "jobs list": "Mars/Olympus",
        "jobs show j": "Its status is `PARKED`",
        "jobs events j": "parked",
        "jobs edit j --timeout 1m": "Next due",
        "runs list": "PARKED",
        "alerts list": "parked",
        "status": "Nothing is held up",
        "export": "overlap: merge",
    }.items():
        assert shown in (await run(*line.split())).stdout
    assert "PARKED after" in (await run("jobs", "trigger", "j", "--wait", status=7)).stdout
    applied = (await run("apply", "-", stdin=FILE)).stdout
    assert "overlap: merge -> allow" in applied
    assert "on: parked -> failed" in applied

    later.values = {"waitingFor": "moon"}
    assert (await run("jobs", "show", "j")).stdout.startswith("Waiting for `moon`")


async def test_an_unreadable_schedule_is_never_taken_for_now(run, later):
    later.values = {"schedule": {}, "unreadable": ["schedule"], "warnings": ["it is damaged"]}
    report = (await run("jobs", "show", "j")).stdout
    assert report.startswith("Part of this job cannot be read\n  it is damaged")
    assert "Cannot be read" in (await run("jobs", "list")).stdout

    exported = await run("export")
    assert "cannot read `schedule` of `j`" in exported.stderr
    refused = await run("apply", "-", stdin=exported.stdout, status=2)
    assert "which the server could not read" in refused.stderr

    planned = await run("apply", "-", "--dry-run", "--json", stdin="jobs: [{name: j, type: t}]")
    (change,) = json.loads(planned.stdout)["changes"]
    assert change["fields"] == [{"field": "schedule", "old": "(unreadable)", "new": None}]
