"""`tickwheel apply` and `tickwheel export` on real servers."""

import json
from datetime import UTC, datetime, timedelta
from textwrap import dedent

import pytest

FILE = """
set: shop
limits:
  db: {concurrency: 2}
alerts:
  ops:
    target: http://127.0.0.1:9/${SLACK}
    on: failed
jobs:
  - name: report
    type: report
    schedule: {cron: "0 8 1 1 *", timezone: europe/berlin}
    payload: {days: 7}
    limitName: db
  - name: sync
    target: http://127.0.0.1:9/sync?key=${TOKEN}
    headers:
      Authorization: Bearer ${TOKEN}
      X-Plain: hunter-plain
    parameters:
      who: ${TOKEN}
    schedule: {every: 1y}
"""
SECRETS = {"SLACK": "hunter-slack", "TOKEN": "hunter-token"}


@pytest.fixture
def apply(run, tmp_path):
    async def apply(text, *options, **more):
        (tmp_path / "s.yaml").write_text(dedent(text).lstrip("\n"))
        result = await run("apply", "s.yaml", *options, **SECRETS | more)
        assert "hunter" not in result.output
        return result

    return apply


async def state(api):
    jobs = [(j["jobId"], j["version"], j["nextRunAt"]) for j in await api.all("/v1/jobs")]
    return jobs, (await api.get("/v1/limits"))["items"], (await api.get("/v1/alerts"))["items"]


async def statuses(tw):
    return {job["name"]: job["status"] for job in (await tw.all("/v1/jobs"))[::-1]}


async def test_a_file_is_previewed_applied_and_then_changes_nothing(tw, apply):
    preview = (await apply(FILE, "--dry-run")).stdout
    assert preview.endswith("Dry run: 4 to create, 0 unchanged.\n")
    assert "    target: http://127.0.0.1:9/sync?key=${TOKEN}\n" in preview
    assert await state(tw) == ([], [], [])

    applied = await apply(FILE)
    assert applied.stdout.splitlines()[:-1] == preview.splitlines()[:-1]
    assert "s.yaml:9: no worker has ever offered" in applied.stderr
    assert (await tw.get("/v1/jobs/sync"))["payload"] == {"who": "hunter-token"}
    before = await state(tw)
    assert (await apply(FILE, "--prune")).output == "No changes: 4 unchanged.\n"
    assert "were not compared" in (await apply(FILE, "--dry-run")).stderr
    assert await state(tw) == before


async def test_the_diff_shows_changed_fields_and_neither_old_nor_new_secrets(tw, apply):
    await apply(FILE)
    edited = FILE.replace("0 8", "0 9").replace("days: 7", "days: 30").replace(": 2}", ": 3}")
    assert (await apply(edited, "--dry-run", TOKEN="hunter-new")).stdout == dedent("""\
        ~ limit db
            concurrency: 2 -> 3
        ~ job report
            schedule.cron: 0 8 1 1 * -> 0 9 1 1 *
            payload.days: 7 -> 30
        ~ job sync
            target: ******** -> http://127.0.0.1:9/sync?key=${TOKEN}
            payload.who: ******** -> ${TOKEN}
        Dry run: 3 to update, 1 unchanged.
    """)
    without_variables = FILE.replace("${TOKEN}", "none").replace("${SLACK}", "hunter-literal")
    report = json.loads((await apply(without_variables, "--json")).stdout)
    assert [(c["kind"], c["name"], c["action"]) for c in report["changes"]] == [
        ("alert", "ops", "update"),
        ("job", "sync", "update"),
    ]
    assert (report["set"], report["dryRun"], report["unchanged"]) == ("shop", False, 2)


@pytest.mark.parametrize("schedule", ["every: 1y", "delay: 1h"])
async def test_a_rotated_header_is_sent_and_moves_no_fire(tw, apply, receiver, schedule):
    text = f"""
        jobs:
          - name: a
            target: {receiver.url}
            headers: {{X-Key: "${{TOKEN}}"}}
            schedule: {{{schedule}}}
    """
    await apply(text)
    due = (await tw.get("/v1/jobs/a"))["nextRunAt"]
    assert (await apply(text)).stdout.startswith("No changes")
    assert "~ job a\n    headers:" in (await apply(text, TOKEN="hunter-new")).stdout
    assert (await tw.get("/v1/jobs/a"))["nextRunAt"] == due
    await tw.post("/v1/jobs/a/trigger")
    assert (await receiver.received())[0].headers["X-Key"] == "hunter-new"


async def test_prune_cancels_only_what_left_the_set(tw, apply):
    def file(set_name, *names):
        jobs = [{"name": name, "type": "t", "schedule": {"every": "1y"}} for name in names]
        return json.dumps({"set": set_name, "jobs": jobs})

    await tw.create(name="by-hand", type="t")
    await apply(file("a", "kept", "dropped"))
    await apply(file("b", "other"))
    await apply(file("a", "kept"))
    assert "- job dropped" in (await apply(file("a", "kept"), "--prune", "--dry-run")).stdout
    for unsafe in (file("a"), "", file(None, "new")):
        await apply(unsafe, "--prune", status=2)
    assert "belongs to the set `b`" in (await apply(file("a", "other"), status=2)).stderr
    assert set((await statuses(tw)).values()) == {"SCHEDULED"}

    await apply(file("a", "kept"), "--prune")
    assert [name for name, s in (await statuses(tw)).items() if s == "CANCELLED"] == ["dropped"]
    await apply(file("a", "dropped", "other", "by-hand"), "--take-over")
    assert len(await tw.all("/v1/jobs", label="tickwheel.set:a", status="SCHEDULED")) == 4


async def test_a_pause_stays_unless_the_file_speaks_of_it(tw, apply):
    await apply(FILE)
    await tw.post("/v1/jobs/report/pause")
    await apply(FILE.replace("days: 7", "days: 8"))
    assert (await statuses(tw))["report"] == "PAUSED"
    resumed = await apply(FILE.replace("limitName", "paused: false\n    limitName"))
    assert "paused: true -> false" in resumed.stdout
    assert (await statuses(tw))["report"] == "SCHEDULED"


async def test_a_one_off_does_not_run_again(tw, apply, receiver):
    recent = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
    text = f"""
        jobs:
          - name: recent
            target: {receiver.url}
            headers: {{X-Key: "${{TOKEN}}"}}
            schedule: {{runAt: "{recent}"}}
          - {{name: old, target: "{receiver.url}", schedule: {{runAt: "2020-01-01T00:00Z"}}}}
    """
    assert "s.yaml:6: `old` was left out" in (await apply(text)).stderr
    await tw.finished(await tw.get("/v1/jobs/recent"))
    await apply(text, TOKEN="hunter-new")
    assert len(await tw.all("/v1/jobs")) == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("type: t, maxRetries: -1", "`maxRetries` must be"),
        ("type: t, limitName: nope", "there is no limit `nope`"),
        ("target: 'http://127.0.0.1:9', headers: {A: '********'}", "none is stored"),
        # The installation allows 127.0.0.0/8 alone, and refuses this before anything is stored.
        ("target: 'http://[::1]:9', paused: true", "`target`:"),
    ],
)
async def test_nothing_is_applied_from_a_file_that_is_refused(tw, apply, fields, words):
    await tw.put("/v1/limits/db", {"rate": 1, "per": "1m"})
    before = await state(tw)
    many = "".join(f"  - {{name: j{n}, type: t, paused: true}}\n" for n in range(1001))
    result = await apply(f"{FILE}{many}  - {{name: last, {fields}}}", status=2)
    assert "s.yaml:1023: " in result.stderr
    assert words in result.stderr
    assert "Nothing was applied" in result.stderr
    assert await state(tw) == before


async def test_a_read_only_key_can_preview_but_not_apply(tw, apply):
    key = (await tw.tenant("acme", read_only=True)).key
    await apply(FILE, "--dry-run", key=key)
    assert "read-only" in (await apply(FILE, key=key, status=5)).stderr


async def test_more_jobs_and_bytes_than_one_request_takes(tw, apply, run):
    jobs = [{"name": f"j{n}", "type": "t", "paused": True} for n in range(1200)]
    for job in jobs[:45]:
        job["payload"] = "x" * 200_000
    result = await apply(json.dumps({"set": "many", "jobs": jobs}), FORCE_COLOR="1", TERM="xterm")
    assert result.stdout.endswith("1,200 created, 0 unchanged.\n")
    assert "1200/1200" in result.stderr
    assert len(await tw.all("/v1/jobs")) == 1200
    # `j1` starts 311 other names, so this one is asked for by name.
    one = await apply(json.dumps({"set": "many", "jobs": jobs[1:2]}))
    assert one.stdout == "No changes: 1 unchanged.\n"


async def test_an_export_applies_back_with_no_changes(tw, apply, run, tmp_path):
    await apply(FILE)
    payload = (
        b'{ "id": 9007199254740993123, "n": [1.10, 1e3, "1e3", "no", "${X}", "a\\nb\\u00e9"] }'
    )
    body = b'{"type": "007", "schedule": {"delay": "1h"}, "payload": %s}' % payload
    await tw.put("/v1/jobs/raw", None, data=body)
    await tw.create(
        name="@full",
        target="http://127.0.0.1:9/${X}",
        method="PUT",
        headers={"X-Key": "hunter-header"},
        labels={"on": "no", "empty": ""},
        payload={},
        schedule={"every": "1mo", "startAt": "2127-01-31 09:00", "timezone": "Asia/Tokyo"},
        backoff={"initial": "1s", "factor": 1.5},
        overlap="queue",
        deadline="90s",
        maxRetries=0,
        paused=True,
    )
    await tw.create(type="unnamed")
    await tw.create(name="gone", type="t")
    await tw.delete("/v1/jobs/gone")
    before = await state(tw)

    whole = await run("export")
    assert "without a name" in whole.stderr
    assert "hunter-header" not in whole.stdout
    assert (await apply(whole.stdout)).output == "No changes: 6 unchanged.\n"
    one_set = (await run("export", "--set", "shop")).stdout
    assert one_set.startswith("set: shop\n")
    assert (await apply(one_set, "--prune")).output == "No changes: 3 unchanged.\n"
    assert await state(tw) == before
    await run("export", "--set", "shpo", status=3)

    await apply(whole.stdout.replace("type: '007'", "type: other"))
    assert payload in (await tw.request("GET", "/v1/jobs/raw")).body


async def test_a_doubtful_schedule_is_warned_of_once_wherever_it_is_written(tw, apply):
    schedule = {"cron": "0 0 9 ? * 2-6"}
    jobs = [{"name": name, "type": name, "schedule": schedule} for name in ("task", "command")]
    file = json.dumps({"set": "s", "jobs": jobs, "commands": {"command": "true"}})
    for flags in (["--dry-run"], []):
        assert (await apply(file, *flags)).stderr.count("Quartz") == 2

    once = {"runAt": "2099-07-01 09:00", "timezone": "EST"}
    for given, word in ((schedule, "Quartz"), (once, "America/New_York")):
        for answer in (
            await tw.post("/v1/schedules/preview", {"schedule": given}),
            await tw.create(type="t", schedule=given),
            await tw.patch("/v1/jobs/task", {"schedule": given}),
            await tw.put("/v1/jobs/task", {"type": "t", "schedule": given}),
        ):
            assert sum(word in warning for warning in answer["warnings"]) == 1


KEYED = """
limits:
  mail:
    perKey: {concurrency: 2}
jobs:
  - {name: j, type: t, schedule: {every: 1y}, limitName: mail, limitKey: 007, priority: -5}
"""


async def test_keyed_limits_are_compared_exported_and_put_back(tw, apply, run):
    assert "+ limit mail\n    perKey.concurrency: 2\n+ job" in (await apply(KEYED)).stdout
    job = await tw.get("/v1/jobs/j")
    assert (job["limitKey"], job["priority"]) == ("007", -5)
    exported = (await run("export")).stdout
    assert "null" not in exported
    assert (await apply(exported)).stdout == "No changes: 2 unchanged.\n"

    await tw.sql("UPDATE tenants SET tasks = '{t}'")
    changed, before = KEYED.replace("concurrency: 2", "rate: 5"), await state(tw)
    await apply(changed + "  - {name: k, type: forbidden}", status=5)
    assert await state(tw) == before
    assert (await apply(changed)).stdout.splitlines()[1:4] == [
        "    perKey.rate: (none) -> 5",
        "    perKey.per: (none) -> 1s",
        "    perKey.concurrency: 2 -> (none)",
    ]


async def test_a_file_changes_only_the_holds_that_it_names(tw, apply, run):
    async def held():
        return [hold["task"] for hold in await tw.all("/v1/holds")]

    await tw.put("/v1/holds/report", {})
    await apply(FILE, "--prune")
    holds = "holds: {'*': true, report: '${HOLD}', other: false}\n"
    await apply(holds, "--dry-run", HOLD="no")
    await tw.sql("UPDATE tenants SET tasks = '{report}'")
    await apply(holds + "jobs: [{name: k, type: forbidden}]", status=5, HOLD="no")
    assert await held() == ["report"]

    changes = (await apply(holds, HOLD="no")).stdout
    assert changes == "+ hold *\n- hold report\n1 created, 1 lifted, 1 unchanged.\n"
    assert await held() == ["*"]
    assert "holds" not in (await run("export", "--set", "shop")).stdout
    exported = (await run("export")).stdout
    await tw.delete("/v1/holds/*")
    await apply(exported)
    assert await held() == ["*"]


@pytest.mark.parametrize(
    ("holds", "mistake"),
    [
        ("[mail]", "lines like `task-name: true`"),
        ("{*: true}", "with the quotes"),
        ("{mail: }", "must be true to hold it"),
        ("{mail: {}}", "must be true to hold it"),
        ("{a b: true}", "contains ` `"),
        ("{webhook: true, Webhook: false}", "twice"),
    ],
)
async def test_a_mistake_in_holds_has_its_line(apply, holds, mistake):
    refused = (await apply(f"set: s\nholds: {holds}", status=2)).stderr
    assert "s.yaml:2: " in refused
    assert mistake in refused
