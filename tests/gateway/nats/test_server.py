import asyncio
import json

import pytest

from tests.support.requests import LATER

LARGE = LATER | {"payload": "x" * 200_000}


async def test_a_job_is_managed_by_its_subjects(ask):
    job = (await ask("create", LATER | {"name": "a", "labels": {"k": "v"}})).body
    by_id = {"jobId": job["jobId"]}
    assert (await ask("get", {"jobId": "a"})).body["jobId"] == job["jobId"]
    assert (await ask("update", by_id | {"maxRetries": 1})).body["maxRetries"] == 1
    assert (await ask("update", by_id | {"maxRetries": 2}, {"If-Match": '"1"'})).error == 412
    assert (await ask("pause", by_id)).body["status"] == "PAUSED"
    assert len((await ask("list", {"status": "paused", "label": "k:v"})).body["items"]) == 1
    assert (await ask("resume", by_id)).body["status"] == "SCHEDULED"
    assert (await ask("put", LATER | {"name": "a", "payload": 5})).body["jobId"] == job["jobId"]
    assert (await ask("runs", by_id | {"limit": 1})).body == {"items": [], "nextCursor": None}
    assert (await ask("runs", {})).body["items"] == []
    assert (await ask("trigger", by_id)).body["jobId"] == job["jobId"]
    assert (await ask("cancel", by_id | {"abort": True})).body["status"] == "CANCELLED"


async def test_cancel_takes_labels_in_place_of_a_job(ask):
    await ask("batch", {"jobs": [LATER | {"labels": {"k": "v"}}] * 2 + [LATER]})
    assert (await ask("cancel", {"label": ["k:v"]})).body == {"count": 2}


@pytest.mark.parametrize(
    ("subject", "body", "error", "message"),
    [
        ("get", {}, 422, "`jobId` is missing"),
        ("get", {"jobId": 7}, 422, "`jobId` must be a string"),
        ("get", {"jobId": "nothing"}, 404, "`nothing`"),
        ("put", LATER, 422, "`name` is missing"),
        ("cancel", {}, 422, "give `jobId`"),
        ("cancel", {"label": []}, 422, "at least 1"),
        ("cancel", {"jobId": None, "label": ["k:v"]}, 422, "`jobId` must be a string"),
        ("create", b"{", 400, "ends too soon"),
    ],
)
async def test_an_error_has_its_status_and_a_problem(ask, subject, body, error, message):
    answer = await ask(subject, body)
    assert answer.error == answer.body["status"] == error
    assert answer.headers["Nats-Service-Error"] == answer.body["code"]
    assert message in answer.body["detail"]


async def test_a_request_needs_a_known_key(ask):
    assert (await ask("list", {}, {"Authorization": "Bearer tw_unknown"})).error == 401


async def test_pages_end_early_to_fit_and_lose_nothing(ask, tw):
    created = (await tw.request("POST", "/v1/jobs/batch", json={"jobs": [LARGE] * 12})).json[
        "items"
    ]
    pages = [(await ask("list", {})).body]
    while cursor := pages[-1]["nextCursor"]:
        pages.append((await ask("list", {"cursor": cursor})).body)
    assert [len(page["items"]) for page in pages] == [5, 5, 2]
    listed = [job["jobId"] for page in pages for job in page["items"]]
    assert listed == [job["jobId"] for job in reversed(created)]


async def test_a_committed_batch_that_does_not_fit_is_answered_with_its_ids(ask, tw):
    answer = await ask("batch", {"jobs": [LATER | {"payload": "x" * 900}] * 1000})
    stored = (await tw.get("/v1/jobs", limit=1000))["items"]
    assert answer.error is None
    assert answer.body == {
        "abridged": True,
        "items": [{"jobId": job["jobId"]} for job in reversed(stored)],
    }


async def test_more_requests_than_handlers_all_get_answers(ask):
    answers = await asyncio.gather(*(ask("create", LATER) for _ in range(1500)))
    assert len({answer.body["jobId"] for answer in answers}) == 1500


async def test_a_request_for_a_reply_on_tickwheels_own_subjects_is_dropped(ask, nats, tw):
    await nats.publish(
        f"{tw.namespace}.v1.jobs.create",
        json.dumps(LATER).encode(),
        reply=f"{tw.namespace}.fires.mail",
        headers={"Authorization": f"Bearer {tw.key}"},
    )
    later = (await ask("create", LATER)).body
    assert [job["jobId"] for job in (await ask("list", {})).body["items"]] == [later["jobId"]]


async def test_the_service_can_be_discovered(ask, nats, tw):
    async def report(verb):
        reply = await nats.request(f"$SRV.{verb}.{tw.namespace}", timeout=10)
        return json.loads(reply.data)

    await ask("pause", {})
    assert (await report("PING"))["type"] == "io.nats.micro.v1.ping_response"
    subjects = [endpoint["subject"] for endpoint in (await report("INFO"))["endpoints"]]
    assert f"{tw.namespace}.v1.jobs.create" in subjects
    (pause,) = (each for each in (await report("STATS"))["endpoints"] if each["name"] == "pause")
    assert (pause["num_requests"], pause["num_errors"]) == (1, 1)
