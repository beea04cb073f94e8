"""What must be the same over HTTP and NATS."""

import asyncio
import json

import pytest

from tests.support.requests import LATER


@pytest.fixture(params=["http", "nats"])
def create(request, tw, ask):
    """Creates a job or a batch. Gives the status, the body and whether it was replayed."""

    async def over_http(body, headers):
        path = "/v1/jobs/batch" if "jobs" in body else "/v1/jobs"
        answer = await tw.request("POST", path, json=body, headers=headers)
        return None if answer.status < 300 else answer.status, answer.json, answer.headers

    async def over_nats(body, headers):
        return await ask("batch" if "jobs" in body else "create", body, headers)

    async def send(body, key=None):
        headers = {} if key is None else {"Idempotency-Key": key}
        error, answer, headers = await (over_http if request.param == "http" else over_nats)(
            body, headers
        )
        return error, answer, headers.get("Idempotent-Replayed") == "true"

    return send


async def count_jobs(tw):
    return len((await tw.get("/v1/jobs", limit=1000))["items"])


@pytest.mark.parametrize("body", [LATER, {"jobs": [LATER]}])
async def test_twenty_racing_creates_with_one_key_make_one_job(create, tw, body):
    answers = await asyncio.gather(*(create(body, "key") for _ in range(20)))
    assert all(answer[:2] == (None, answers[0][1]) for answer in answers)
    assert sum(replayed for _, _, replayed in answers) == 19
    assert await count_jobs(tw) == 1


async def test_a_key_gives_the_first_answer_even_after_an_edit(create, tw):
    _, job, _ = await create(LATER, "key")
    await tw.delete(f"/v1/jobs/{job['jobId']}")
    assert await create(LATER, "key") == (None, job, True)


async def test_a_key_holds_across_transports_and_spellings(create, tw):
    respelt = {"schedule": LATER["schedule"], "taskId": LATER["type"]}
    first = await tw.request(
        "POST", "/jobs", data=json.dumps(respelt, indent=2), headers={"Idempotency-Key": "key"}
    )
    assert await create(LATER, "key") == (None, first.json, True)


async def test_a_key_with_another_request_is_refused(create, tw):
    await create(LATER, "key")
    error, problem, _ = await create(LATER | {"payload": 2}, "key")
    assert (error, problem["status"]) == (422, 422)
    assert await count_jobs(tw) == 1


async def test_a_refused_request_does_not_use_up_its_key(create):
    assert (await create(LATER | {"timeout": "soon"}, "key"))[0] == 422
    assert (await create(LATER, "key"))[0] is None


@pytest.mark.parametrize(("length", "error"), [(0, 422), (255, None), (256, 422)])
async def test_a_key_has_1_to_255_characters(create, length, error):
    assert (await create(LATER, "k" * length))[0] == error


async def test_a_repeated_trigger_adds_one_fire(tw, ask):
    await tw.put("/v1/jobs/a", json=LATER)
    first = await tw.request("POST", "/v1/jobs/a/trigger", headers={"Idempotency-Key": "key"})
    again = await ask("trigger", {"jobId": "a"}, {"Idempotency-Key": "key"})
    assert first.status == 202
    assert (again.body, again.headers["Idempotent-Replayed"]) == (first.json, "true")


async def test_both_spellings_make_the_same_job(create):
    when = "2099-01-01T00:00:00Z"
    _, first, _ = await create({"type": "mail", "payload": [1], "schedule": {"runAt": when}})
    _, second, _ = await create(
        {"taskId": "mail", "parameters": [1], "schedule": {"type": "once", "executeAt": when}}
    )
    for field in ("type", "payload", "schedule", "nextRunAt"):
        assert first[field] == second[field]


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"maxRetry": 1}, 422, "did you mean `maxRetries`?"),
        ({"userId": "ann"}, 422, "unknown field `userId`"),
        ({"taskId": "mail"}, 422, "two names"),
        ({"payload": "x" * 256 * 1024}, 413, "256 KiB"),
        ({"payload": json.loads("[" * 65 + "]" * 65)}, 422, "65 levels"),
        ({"x" * 900_000: 1}, 422, "unknown field"),
    ],
    ids=["misspelt", "user", "both spellings", "large", "deep", "long name"],
)
async def test_a_refusal_says_why(create, fields, error, message):
    status, problem, _ = await create(LATER | fields)
    assert status == problem["status"] == error
    assert message in problem["detail"]
    assert len(problem["detail"]) < 500


async def test_a_batch_is_all_or_nothing(create, tw):
    error, problem, _ = await create({"jobs": [LATER, LATER | {"timeout": "soon"}]})
    assert error == 422
    assert "jobs[1]" in problem["detail"]
    assert await count_jobs(tw) == 0


async def test_a_batch_has_up_to_a_thousand_jobs_in_the_order_given(create):
    jobs = [LATER | {"payload": n} for n in range(1001)]
    assert (await create({"jobs": jobs}))[0] == 422
    _, batch, _ = await create({"jobs": jobs[:1000]})
    assert [job["payload"] for job in batch["items"]] == list(range(1000))
