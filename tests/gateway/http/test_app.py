"""How the HTTP adapter reads requests and words its answers."""

import asyncio
import json
import re
from urllib.parse import urlsplit

import pytest

from tests.support.requests import LATER, problem

MIB = 1024 * 1024


async def send_raw(tw, head, chunks=()):
    """The status of the answer to a request whose body may never be finished."""
    url = urlsplit(tw.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    key = f"Bearer {tw.key}"
    writer.write(
        f"POST /v1/jobs HTTP/1.1\r\nHost: t\r\nAuthorization: {key}\r\n{head}\r\n".encode()
    )
    writer.write(b"\r\n")
    for chunk in chunks:
        writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
    try:
        return int((await reader.readline()).split()[1])
    finally:
        writer.close()


async def test_a_created_job_is_found_at_its_location(tw):
    created = await tw.request("POST", "/v1/jobs", json=LATER)
    assert created.status == 201
    read = await tw.request("GET", created.headers["location"])
    assert read.json == created.json | {"warnings": []}
    assert read.headers["etag"] == created.headers["etag"] == '"1"'


async def test_the_second_spelling_answers_without_the_version(tw):
    schedule = {"type": "cron", "expression": "0 0 1 1 *"}
    body = {"taskId": "mail", "parameters": {"to": "ann"}, "schedule": schedule}
    job = (await tw.request("POST", "/jobs", json=body)).json
    assert (job["type"], job["payload"]) == ("mail", {"to": "ann"})
    assert job["schedule"]["cron"] == "0 0 1 1 *"
    listed = await tw.request(
        "GET", "/jobs?status=scheduled&taskId=mail&startTime=2020-01-01T00:00+02:00"
    )
    assert [item["jobId"] for item in listed.json["items"]] == [job["jobId"]]


async def test_a_payload_reads_back_byte_for_byte_whatever_the_content_type(tw):
    payload = b'{"id": 9223372036854775809,  "nul":"\\u0000", "price": 1.10}'
    created = await tw.request(
        "POST",
        "/v1/jobs",
        data=b'\xef\xbb\xbf{"type": "mail", "paused": true, "payload": %s}' % payload,
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert payload in (await tw.request("GET", created.headers["location"])).body


async def test_header_values_never_read_back(tw):
    body = {"target": "https://example.com/", "headers": {"X-Key": "hunter2"}, "paused": True}
    first = await tw.request("PUT", "/v1/jobs/hook", json=body)
    assert first.json["headers"] == {"X-Key": "********"}
    again = await tw.request("PUT", "/v1/jobs/hook", json=body | {"headers": first.json["headers"]})
    assert (first.status, again.status) == (201, 200)
    assert again.json["version"] == first.json["version"]
    for path in ("/v1/jobs", "/v1/jobs/hook", "/v1/jobs/hook/events"):
        assert "hunter2" not in (await tw.request("GET", path)).body.decode()


@pytest.mark.parametrize(
    ("tag", "status"),
    [('"1"', 200), ('W/"1"', 200), ("1", 200), ('"7", "1"', 200), ("*", 200), ('"2"', 412)],
)
async def test_if_match_takes_the_usual_forms(tw, tag, status):
    await tw.put("/v1/jobs/a", json=LATER)
    edited = await tw.request(
        "PATCH", "/v1/jobs/a", json={"maxRetries": 1}, headers={"If-Match": tag}
    )
    assert edited.status == status


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "", {"maxRetries": 1}),
        ("PUT", "", LATER),
        ("DELETE", "", None),
        ("POST", "/pause", None),
        ("POST", "/resume", None),
        ("POST", "/trigger", None),
    ],
)
async def test_no_change_is_made_under_a_foreign_tag(tw, method, path, body):
    await tw.put("/v1/jobs/a", json=LATER)
    answer = await tw.request(method, f"/v1/jobs/a{path}", json=body, headers={"If-Match": '"x"'})
    assert problem(answer, 412)["code"] == "version_mismatch"
    assert (await tw.get("/v1/jobs/a"))["version"] == 1


async def test_unknown_routes_and_methods_are_problems(tw):
    assert "/docs" in problem(await tw.request("GET", "/v2/jobs"), 404)["detail"]
    answer = await tw.request("PUT", "/v1/jobs")
    assert problem(answer, 405)["code"] == "method_not_allowed"
    assert {"GET", "POST", "DELETE"} <= set(answer.headers["allow"].split(", "))


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer tw_unknown", "Basic YTpi"])
async def test_a_request_needs_a_known_key(tw, header):
    answer = await tw.request("GET", "/v1/jobs", headers={"Authorization": header})
    assert problem(answer, 401)["code"] == "unauthorized"
    assert answer.headers["www-authenticate"] == "Bearer"


async def test_the_scheme_may_be_in_any_case(tw):
    header = f"bearer  {tw.key}"
    assert (await tw.request("GET", "/v1/jobs", headers={"Authorization": header})).status == 200


async def test_nothing_is_accepted_and_ignored(tw):
    await tw.put("/v1/jobs/a", json=LATER)
    for answer in (
        await tw.request("POST", "/v1/jobs/a/trigger", json={"payload": 1}),
        await tw.request("DELETE", "/v1/jobs/a", json={"abort": True}),
        await tw.request("POST", "/v1/jobs?dryRun=true", json=LATER),
        await tw.request("GET", "/v1/jobs?state=PAUSED"),
    ):
        assert "unknown" in problem(answer, 422)["detail"]


@pytest.mark.parametrize("query", ["", "?label=", "?abort=true", "?label=a:b&label="])
async def test_cancelling_many_needs_labels(tw, query):
    await tw.put("/v1/jobs/a", json=LATER | {"labels": {"a": "b"}})
    problem(await tw.request("DELETE", f"/v1/jobs{query}"), 422)
    assert (await tw.get("/v1/jobs/a"))["status"] == "SCHEDULED"


@pytest.mark.parametrize(
    "path",
    [
        "/v1/jobs/%00",
        "/v1/jobs/%ff%fe/runs",
        "/v1/jobs/'%20OR%201=1--/events",
        "/v1/limits/%00",
        "/v1/alerts/%00",
        "/v1/jobs?type=%00",
        "/v1/jobs?namePrefix=%00",
        "/v1/jobs?label=a:%00",
        "/v1/jobs?cursor=%00",
        "/v1/jobs?cursor=AAAA",
        "/v1/jobs?startTime=9999-12-31T23:59:59-23:00",
        "/v1/runs?errorCode=%00",
        "/v1/runs?cursor=e30",
        "/v1/dead-letters?jobId=%00",
        "/v1/stats?window=100y",
    ],
)
async def test_odd_text_in_a_url_is_refused_cleanly(tw, path):
    assert (await tw.request("GET", path)).status in (404, 422)


async def test_a_body_over_8_mib_is_refused_before_it_is_sent(tw):
    assert await send_raw(tw, f"Content-Length: {8 * MIB + 1}") == 413


async def test_an_endless_body_is_refused_at_8_mib(tw):
    assert await send_raw(tw, "Transfer-Encoding: chunked", [b" " * MIB] * 8 + [b" "]) == 413


async def test_a_body_of_8_mib_is_read(tw):
    body = json.dumps(LATER).encode().ljust(8 * MIB)
    assert (await tw.request("POST", "/v1/jobs", data=body)).status == 201


async def test_operations_need_no_key(tw):
    tw.key = ""
    assert (await tw.get("/healthz")) == {"alive": True}
    assert (await tw.request("HEAD", "/healthz")).status == 200
    assert (await tw.get("/readyz"))["ready"] is True
    assert (await tw.request("GET", "/metrics")).headers["content-type"].startswith("text/plain")


async def test_the_reference_page_has_every_route_and_fetches_nothing(tw):
    page = (await tw.request("GET", "/docs")).body.decode()
    assert "like <code>90s</code>" in page
    for path, operations in (await tw.get("/openapi.json"))["paths"].items():
        for method in operations:
            assert f"<code>{method.upper()} {path}</code>" in page
    anchors = {f"#{name}" for name in re.findall(r' id="(.*?)"', page)}
    assert set(re.findall(r'(?:href|src)="(.*?)"', page)) <= anchors | {"openapi.json"}
