"""Every route and subject, tried by a stranger, with no key, and with a read-only key."""

import pytest

from tests.support.installation import FAILURE
from tests.support.requests import LATER, problem
from tickwheel.domain.requests import Nothing
from tickwheel.gateway.nats.requests import ENDPOINTS
from tickwheel.gateway.routes import ROUTES

NAME = "shared-name"
SECRET = "acme-only"
BY_LABEL = ("cancelJobs", "updateJobs", "discardDeadLetters")
BODIES = {
    "JobRequest": LATER,
    "BatchRequest": {"jobs": [LATER | {"name": NAME}]},
    "ApplyRequest": {
        "setName": "s",
        "jobs": [{"name": NAME, "type": "t", "schedule": {"every": "1y"}}],
    },
    "BackfillRequest": {"startTime": "2020-01-01T00:00Z", "endTime": "2022-01-01T00:00Z"},
    "ReplayRequest": {"all": True},
    "PreviewRequest": {"schedule": {"every": "1h"}},
    "LimitRequest": {"concurrency": 9},
    "HoldRequest": {},
    "PauseRequest": {"paused": True},
    "AlertRequest": {"target": "http://127.0.0.1/other"},
}


@pytest.fixture
async def job(tw, receiver):
    """The tenant has a recurring job with a dead letter, and a limit, hold and alert named NAME."""

    async def fail(attempt):
        return FAILURE

    await tw.executor({"failing": fail})
    await tw.put(f"/v1/limits/{NAME}", {"concurrency": 1})
    await tw.put(f"/v1/holds/{NAME}", {})
    await tw.put(f"/v1/alerts/{NAME}", {"target": f"{receiver.url}/{SECRET}", "on": ["skipped"]})
    job = await tw.create(
        type="failing",
        name=NAME,
        payload=SECRET,
        labels={"k": "v"},
        maxRetries=0,
        schedule={"every": "10y"},
    )
    await tw.post(f"/v1/jobs/{NAME}/trigger")
    return await tw.until(job, attempts=1, status="SCHEDULED")


def call(api, name, ref):
    route = ROUTES[name]
    return api.request(
        route.method,
        route.path.format(jobId=ref, name=ref, task=ref),
        None if route.body is Nothing else BODIES[route.body.__name__],
        params={"label": "k:v"} if name in BY_LABEL else None,
    )


async def everything(api):
    paths = ["jobs", "runs", "dead-letters", "limits", "holds", "alerts", f"jobs/{NAME}/events"]
    pages = [(await api.get(f"/v1/{path}"))["items"] for path in paths]
    assert all(pages)
    return pages


async def test_a_stranger_sees_and_changes_nothing_over_http(tw, job):
    before = await everything(tw)
    for n, (name, route) in enumerate(ROUTES.items()):
        stranger = await tw.tenant(f"stranger-{n}")
        for ref in (job["jobId"], NAME) if "{" in route.path else ("",):
            reply = await call(stranger, name, ref)
            assert SECRET.encode() not in reply.body, name
            if ref and route.method != "PUT":
                problem(reply, 404)
            elif name == "putHold":  # an id is a task's name like any other
                assert reply.status == 201
            elif ref == job["jobId"]:
                problem(reply, 422)
            else:
                assert reply.status < 300, (name, reply.body)
                assert job["jobId"].encode() not in reply.body, name
                assert not reply.json.get("count"), name
                if route.method == "GET" and name != "listTasks":
                    assert not reply.json.get("items"), name
    assert await everything(tw) == before


async def test_a_stranger_finds_no_dead_letter_by_filter_or_id(tw, job):
    stranger = await tw.tenant("stranger")
    (letter,) = await tw.all("/v1/dead-letters")
    for path in ("/v1/jobs", "/v1/runs", "/v1/dead-letters"):
        assert await stranger.all(path, label="k:v") == []
        assert await stranger.all(path, type="failing") == []
    assert await stranger.all("/v1/jobs", namePrefix=NAME) == []
    assert await stranger.all("/v1/dead-letters", jobId=job["jobId"]) == []
    for body in ({"fireIds": [letter["fireId"]]}, {"filter": {"jobId": job["jobId"]}}):
        assert (await stranger.post("/v1/dead-letters/replay", body))["count"] == 0
    assert await tw.all("/v1/dead-letters") == [letter]
    borrowing = await stranger.request("POST", "/v1/jobs", LATER | {"limitName": NAME})
    assert problem(borrowing, 422)["code"] == "unknown_limit"


async def test_a_stranger_sees_and_changes_nothing_over_nats(tw, job, ask):
    before = await everything(tw)
    key = (await tw.tenant("stranger")).key
    for subject, endpoint in ENDPOINTS.items():
        if endpoint.with_job and endpoint.with_job.ref_field == "jobId":
            for ref in (job["jobId"], NAME):
                assert (await ask(subject, {"jobId": ref}, key=key)).error == 404, subject
    assert (await ask("list", {}, key=key)).body["items"] == []
    assert (await ask("runs", {}, key=key)).body["items"] == []
    assert (await ask("cancel", {"label": "k:v"}, key=key)).body == {"count": 0}
    assert (await ask("put", LATER | {"name": NAME}, key=key)).body["jobId"] != job["jobId"]
    assert await everything(tw) == before


async def test_idempotency_keys_are_per_tenant(tw):
    headers = {"Idempotency-Key": "same"}
    ours = await tw.post("/v1/jobs", LATER, headers=headers)
    theirs = await (await tw.tenant("stranger")).post("/v1/jobs", LATER, headers=headers)
    assert ours["jobId"] != theirs["jobId"]


async def test_every_route_and_subject_needs_a_key(tw, ask):
    tw.key = ""
    for name in ROUTES:
        problem(await call(tw, name, NAME), 401)
    for subject in ENDPOINTS:
        assert (await ask(subject, {}, key="")).error == 401


async def test_a_read_only_key_reads_everything_and_writes_nothing(tw, job):
    reader = await tw.tenant("acme", read_only=True)
    for name, route in ROUTES.items():
        reply = await call(reader, name, NAME)
        if route.method == "GET" or name == "previewSchedule":
            assert reply.status == 200, name
        else:
            assert problem(reply, 403)["code"] == "read_only"
