"""Bodies and signing secrets in a schedules file."""

import json

import pytest

from tickwheel.domain.webhook.signing import new_secret

FILE = """
jobs:
  hook:
    target: http://127.0.0.1:9/
    schedule: {%s}
    body: user=ada&password=hunter
    signingSecret: %s
"""


@pytest.mark.parametrize("schedule", ["every: 1y", "delay: 1d"])
@pytest.mark.parametrize("literal", [False, True])
async def test_a_changed_secret_is_applied_and_never_shown(tw, run, tmp_path, schedule, literal):
    async def apply(secret):
        (tmp_path / "s.yaml").write_text(FILE % (schedule, secret if literal else "${SECRET}"))
        result = await run("apply", "s.yaml", SECRET=secret)
        assert not any(word in result.output for word in ("whsec_", "hunter"))
        assert await tw.sql("SELECT FROM jobs WHERE signing_secret = $1", secret) != []
        return result.stdout

    first = new_secret()
    assert "signingSecret: ********\n" in await apply(first)
    due = (await tw.get("/v1/jobs/hook"))["nextRunAt"]
    assert await apply(first) == "No changes: 1 unchanged.\n"
    assert "signingSecret: ******** -> ********\n" in await apply(new_secret())
    assert (await tw.get("/v1/jobs/hook"))["nextRunAt"] == due


async def test_a_mask_needs_a_stored_secret(run, tmp_path):
    (tmp_path / "s.yaml").write_text(FILE % ("every: 1y", '"********"'))
    result = await run("apply", "s.yaml", "--dry-run", status=2)
    assert "s.yaml:7: `signingSecret` is `********`" in result.output


async def test_any_body_survives_an_export(tw, run, tmp_path):
    bodies = [
        "",
        "null",
        "007",
        "~",
        "${A}",
        " a\n...\n\n",
        "a\r\nb\r\n",
        "\0\ufeffé😀\x85",
        "a: #b",
    ]
    later = {"target": "http://127.0.0.1:9/", "schedule": {"every": "1y"}}
    await tw.create_many([later | {"name": f"n{n}", "body": b} for n, b in enumerate(bodies)])
    (tmp_path / "s.yaml").write_bytes((await run("export")).stdout_bytes)
    assert json.loads((await run("apply", "s.yaml", "--json")).stdout)["changes"] == []
