"""Takes every field of a job through every way to write and read one, so that none gets lost."""

import json
import re
from functools import partial

import msgspec
import pytest
import yaml

from tests.support.command_line import tickwheel
from tickwheel.domain.jobs.options import OPTIONS
from tickwheel.domain.requests import BackoffRequest, JobRequest
from tickwheel.domain.schedule import Schedule

BOUNDS = {"startAt": "2098-01-01T00:00:00Z", "endAt": "2099-01-01T00:00:00Z", "count": 3}
# As they read back. A job is created with the first of each, and edited to the others in turn.
SAMPLES = {
    "name": ["first", "second"],
    "target": ["http://127.0.0.1:9/a", "http://127.0.0.1:9/b"],
    "method": ["PUT", "DELETE"],
    "headers": [{"X-A": "one"}, {"X-B": "two"}],
    "payload": [{"a": [1, None]}, "text"],
    "body": [None, "a=1&b=é\r\n", ""],
    "signingSecret": ["whsec_" + "A" * 32, "whsec_" + "B" * 32],
    "schedule": [
        {"cron": "0 8 * * *", "timezone": "Asia/Tokyo", "jitter": "5s", **BOUNDS},
        {"runAt": "2099-01-01T00:00:00Z"},
        {"delay": "30d"},
        {"every": "1y", "timezone": "Europe/Oslo"},
    ],
    "labels": [{"a": "1"}, {"b": "2"}],
    "backoff": [
        {"initial": "1s", "factor": 2, "max": "1m"},
        {"initial": "2s", "factor": 1.5, "max": "2m"},
    ],
    "maxRetries": [3, 0],
    "timeout": ["2m", "1h"],
    "overlap": ["skip", "queue"],
    "catchUp": ["all", "none"],
    "deadline": ["1m", "1d"],
    "limitName": ["one", "two"],
    "limitKey": ["customer 42: 100% é", "007"],
    "priority": [-5, 100],
    "paused": [True, False],
    "type": ["webhook", "mail"],
}
FIRST = {field: values[0] for field, values in SAMPLES.items()}
NO_WEBHOOK = {"target": None, "method": None, "headers": {}, "body": None, "signingSecret": None}
REPLACED_BY = {"type": NO_WEBHOOK, "body": {"payload": None}}


def test_every_field_has_samples():
    for field in JobRequest.__struct_encode_fields__:
        if field != "after":  # it cannot be edited, and test_after.py takes it these ways
            assert len(SAMPLES.get(field, ())) > 1, f"add two values of `{field}` to SAMPLES"
    for field, kind in (("schedule", Schedule), ("backoff", BackoffRequest)):
        assert set().union(*SAMPLES[field]) == set(kind.__struct_encode_fields__)
    for option in OPTIONS:
        default = option.shown(option.webhook_default)
        assert FIRST[option.field] != default, f"a lost `{option.field}` would look like its sample"


@pytest.fixture
async def tw(idle):
    await idle.start_node(roles="gateway")
    for name in SAMPLES["limitName"]:
        await idle.put(f"/v1/limits/{name}", {"concurrency": 1})
    return idle


@pytest.fixture
def run(tw):
    return partial(tickwheel, tw.url, tw.key)


def edits(*, without=()):
    """Each edit, and the job after it."""
    job = FIRST
    for field, values in SAMPLES.items():
        for value in values[1:] if field not in without else ():
            job = job | {field: value} | REPLACED_BY.get(field, {})
            yield field, value, job


def sampled(answer):
    return {field: answer[field] for field in SAMPLES}


def masked(job):
    secret = job["signingSecret"] and "********"
    return job | {"headers": dict.fromkeys(job["headers"], "********"), "signingSecret": secret}


async def assert_stored(tw, job):
    assert sampled(await tw.get(f"/v1/jobs/{job['name']}")) == masked(job)
    (row,) = await tw.sql("SELECT headers, signing_secret FROM jobs WHERE name = $1", job["name"])
    assert (json.loads(row[0] or "{}"), row[1]) == (job["headers"], job["signingSecret"])


def words(field, between):
    return re.sub("[A-Z]", lambda capital: between + capital[0].lower(), field)


async def test_over_http(tw):
    created = await tw.create(**FIRST)
    path = f"/v1/jobs/{created['jobId']}"
    assert sampled(created) == masked(FIRST)
    await assert_stored(tw, FIRST)
    for field, value, job in edits():
        assert sampled(await tw.patch(path, {field: value})) == masked(job)
        await assert_stored(tw, job)
        event = (await tw.get(f"{path}/events"))["items"][0]
        assert field == "paused" or field in event["detail"].split(", ")


async def test_with_a_client(tw, client):
    created = await client.create(**{words(field, "_"): value for field, value in FIRST.items()})
    await assert_stored(tw, FIRST)
    for field, value, job in edits():
        await client.update(created, **{words(field, "_"): value})
        await assert_stored(tw, job)
        assert sampled(msgspec.to_builtins(await client.get(created))) == masked(job)


def flags(field, value):
    if value is None:
        return []
    if field in ("labels", "headers"):
        return [f"--{field[:-1]}={key}:{text}" for key, text in value.items()]
    if field in ("schedule", "backoff"):
        prefix = "backoff-" if field == "backoff" else ""
        return [f"--{prefix}{words(key, '-')}={part}" for key, part in value.items()]
    if field == "paused":
        return ["--paused"]
    return [f"--{words(field, '-')}={json.dumps(value) if field == 'payload' else value}"]


async def test_with_flags(tw, run):
    given = [flag for field, value in FIRST.items() for flag in flags(field, value)]
    job_id = json.loads((await run("jobs", "create", "--json", *given)).stdout)["jobId"]
    await assert_stored(tw, FIRST)
    report = (await run("jobs", "show", job_id)).stdout
    for option in OPTIONS:
        assert re.search(f"^{option.label} +{FIRST[option.field]}", report, re.MULTILINE)

    for field, value, job in edits(without=["paused"]):
        whole = [f"--clear={field}"] if field in ("labels", "headers") else []
        await run("jobs", "edit", job_id, *whole, *flags(field, value))
        await assert_stored(tw, job)
    await run("jobs", "edit", job_id, *(f"--clear={option.flag}" for option in OPTIONS))
    await assert_stored(tw, job | {o.field: o.shown(o.default) for o in OPTIONS})


async def test_with_apply_and_export(tw, run):
    async def apply(text):
        return json.loads((await run("apply", "-", "--json", stdin=text)).stdout)["changes"]

    for field, _, job in [(None, None, FIRST), *edits(without=["name"])]:
        (change,) = await apply(yaml.safe_dump({"jobs": [job]}))
        assert field is None or any(field in f["field"] for f in change["fields"])
        await assert_stored(tw, job)

        exported = (await run("export")).stdout
        assert await apply(exported) == []
        # A copy has only what the export says: an edit could keep what it leaves out.
        (entry,) = yaml.safe_load(exported)["jobs"]
        assert list(entry.get("headers", ())) == list(job["headers"])
        assert ("signingSecret" in entry) == bool(job["signingSecret"])
        secrets = {field: job[field] for field in ("headers", "signingSecret")}
        copy = await tw.create(**entry | {"name": "copy"} | secrets)
        assert sampled(copy) == masked(job | {"name": "copy"})
        await tw.delete("/v1/jobs/copy")
