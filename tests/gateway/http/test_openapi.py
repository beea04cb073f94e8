"""Holds a running node to its OpenAPI document."""

import asyncio
import sys

import pytest
import schemathesis

from tests.support.installation import FAILURE

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


@pytest.fixture
async def tw(idle):
    """No node sends webhooks, so a generated target is never called."""
    await idle.start_node(roles="gateway,scheduler")
    return idle


async def test_the_document_is_valid_openapi(tw):
    document = await tw.get("/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    schemas = document["components"]["schemas"]
    assert {"type", "taskId", "payload", "parameters"} <= set(schemas["JobRequest"]["properties"])
    assert {"type", "expression", "executeAt"} <= set(schemas["ScheduleRequest"]["properties"])


async def test_only_required_says_that_a_field_is_always_there(tw):
    schemas = (await tw.get("/openapi.json"))["components"]["schemas"]
    for name, schema in schemas.items():
        fields = schema["properties"]
        assert [key for key, field in fields.items() if "default" in field] == [], name
        if not name.endswith(("Request", "Filter", "Schedule")):
            assert sorted(schema["required"]) == sorted(fields), name
    assert schemas["ReplayRequest"]["required"] == schemas["Schedule"]["required"] == []
    assert schemas["BackoffRequest"]["properties"]["max"]["description"].endswith('out: `"1h"`')


@pytest.mark.timeout(600)
@pytest.mark.parametrize("known_names", [False, True])
async def test_generated_requests_get_only_documented_answers(tw, tmp_path, known_names):
    async def fail(attempt):
        return FAILURE

    await tw.executor({"failing": fail})
    await tw.put("/v1/limits/known", {"rate": 1})
    await tw.put("/v1/alerts/known", {"target": "http://127.0.0.1/", "on": ["skipped"]})
    job = await tw.create(type="failing", name="known", maxRetries=0, schedule={"every": "1y"})
    await tw.post("/v1/jobs/known/trigger")
    await tw.until(job, attempts=1, status="SCHEDULED")

    # With names that exist, requests get past the 404, as long as none deletes what they name.
    known = '[parameters]\n"path.jobId" = "known"\n"path.name" = "known"\n"query.wait" = "10ms"\n'
    (tmp_path / "schemathesis.toml").write_text(known if known_names else "")
    only = ["--include-path-regex=[{]", "--exclude-method=DELETE"] if known_names else []
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{tw.url}/openapi.json", *only),
        *(f"--header=Authorization: Bearer {tw.key}", f"--checks={CHECKS}", "--no-color"),
        *("--seed=1", "--max-examples=15", "--phases=examples,coverage,fuzzing"),
        "--suppress-health-check=all",
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        report, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, report.decode()
    assert b" passed" in report
