"""The daily commands against a real installation."""

import asyncio
import json
import re

import pytest
from click.testing import CliRunner

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.processes import TICKWHEEL, Command, clean_environment
from tickwheel.cli.main import main
from tickwheel.domain.wire import Outcome

HOSTILE = "[bold red]x[/] \x1b]0;title\x07 \x9b2J \u202e"


@pytest.fixture
def run(tw):
    """Runs a command line, and checks its exit code."""

    async def invoke(line, *more, code=0, key=None, **options):
        env = {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": key or tw.key}
        options["env"] = env | options.get("env", {})
        arguments = [*line.split(), *more]
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, catch_exceptions=False, **options
        )
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


def handler(*outcomes):
    """Gives these in turn, and then the last for ever."""
    left = list(outcomes)

    async def handle(attempt):
        return left.pop(0) if len(left) > 1 else left[0]

    return handle


async def test_a_job_is_created_changed_and_cancelled(run):
    created = await run(
        "jobs create report --name daily --timezone Europe/Berlin --label team=a --cron",
        "0 8 * * 1-5",
    )
    assert "At 08:00, Monday to Friday (Europe/Berlin)" in created
    assert "Warning: no worker has ever offered the task `report`" in created
    assert re.search(r"daily +report +SCHEDULED", await run("jobs list --label team:a --since 1h"))
    assert "No jobs" in await run("jobs list --status paused")

    assert (await run("jobs pause daily --json"))["status"] == "PAUSED"
    assert re.match(r"Paused\n.*\n  The key \S+ paused it", await run("jobs show daily"))
    assert "Next due" in await run("jobs resume daily")
    assert "Cancelled daily" in await run("jobs cancel daily nobody", code=3)
    events = await run("jobs events daily --json")
    assert [e["action"] for e in events["items"]] == ["cancelled", "resumed", "paused", "created"]


async def test_an_edit_keeps_what_no_flag_names(tw, run, receiver):
    await run(
        f"jobs create {receiver.url} --name j --cron @daily --timezone Asia/Tokyo --jitter 5s"
        " --label a:1 --header X-Key:a=b --header X-Old:1 --backoff-max 2h --deadline 1m"
    )
    job = await run(
        "jobs edit j --every 1d --label b:2 --header x-old:2 --backoff-factor 2 --max-retries 0"
        " --clear deadline --clear jitter --json"
    )
    assert job["schedule"] == {"every": "1d", "timezone": "Asia/Tokyo"}
    assert job["backoff"] == {"initial": "5s", "factor": 2, "max": "2h"}
    assert (job["labels"], job["deadline"], job["maxRetries"]) == ({"a": "1", "b": "2"}, None, 0)
    assert "SUCCEEDED" in await run("jobs trigger j --wait")
    headers = receiver.requests[0].headers
    assert (headers["X-Key"], headers["X-Old"]) == ("a=b", "2")

    once = await run("jobs edit j --delay 1h --clear labels --label c:3 --json")
    assert (once["schedule"], once["labels"]) == ({"delay": "1h"}, {"c": "3"})
    assert (await run("jobs edit j --clear jitter --json"))["nextRunAt"] == once["nextRunAt"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_payload_arrives_digit_for_digit(run, receiver, tmp_path, encoding):
    text = '{"id": 9223372036854775809,\r\n "é": 0.10000000000000000001}'
    (tmp_path / "p.json").write_bytes(f"{text}\r\n".encode(encoding))
    await run(f"jobs create {receiver.url} --name j --wait --payload", f"@{tmp_path}/p.json")
    await run(f"jobs create {receiver.url} --wait --payload @-", input=text.encode(encoding))
    assert [request.body for request in receiver.requests] == [text.encode()] * 2
    assert '9223372036854775809, "é": 0.10000000000000000001' in await run("jobs show j")


async def test_show_opens_with_why_a_job_did_not_run(tw, run):
    async def shows(name, start):
        async def probe():
            text = await run(f"jobs show {name}")
            return text.startswith(start) and text

        return await eventually(probe)

    await run("jobs create nobody --name orphan")
    await shows("orphan", "Waiting for a worker")
    assert "No worker offers `nobody`" in await run("status", code=7)
    assert (await run("status --json", code=7))["healthy"] is False
    await run("jobs cancel orphan")

    await tw.executor({"breaks": handler(FAILURE), "works": handler(SUCCESS)})
    await run("jobs create breaks --name retrying --backoff-initial 1h")
    assert "| it broke" in await shows("retrying", "Waiting to retry")
    await run("jobs create breaks --name dead --max-retries 0 --wait", code=7)
    dead = await tw.get("/v1/jobs/dead")
    assert f"dead-letters replay --job {dead['jobId']}" in await shows("dead", "Failed for good")

    await run("limits set slow --rate 1 --per 1h")
    await run("jobs create works --limit-name slow --wait")
    await run("jobs create works --limit-name slow --name held")
    assert "1 start in 1h" in await shows("held", "Waiting for the limit `slow`")
    status = await run("status")
    assert re.search(r"executor-\w+ +20 .* breaks, works", status)
    assert re.search(r"works +1 +0 +1 ", status)
    assert "scheduler" in status


async def test_holds_are_set_shown_and_lifted(tw, run):
    assert "ever offered the task `mail`" in await run("holds set mail")
    await run("jobs create mail --name j")
    assert (await run("jobs show j")).startswith("`mail` is on hold")
    status = await run("status --json")
    assert [hold["task"] for hold in status["holds"]] == ["mail"]
    assert [problem.partition(".")[0] for problem in status["problems"]] == ["`mail` is on hold"]

    assert "Every task is on hold" in await run("holds set --all")
    assert re.search(r"\n\* .*\nmail ", await run("holds list"))
    assert "Still on hold: *" in await run("holds delete mail")
    await run("holds delete mail", code=3)
    assert await run("holds delete * --json") == {"deleted": "*"}
    assert "No holds" in await run("holds list")
    for wrong in ("", "mail --all", "a/b", "a b"):
        await run(f"holds set {wrong}", code=2)


async def test_keys_and_priorities_have_flags(run):
    table = await run("limits set mail --key-concurrency 2 --key-rate 5 --key-per 1m")
    assert "2 at once and 5 starts in 1m" in table
    assert "`perKey.per` needs" in await run(
        "limits set m --key-concurrency 1 --key-per 1m", code=2
    )
    await run("jobs create t --name j --priority -5 --limit-name mail --limit-key", HOSTILE)
    report = await run("jobs show j")
    assert re.search(r"^Limit key +\[bold red]x\[/] \\x1b.*\nPriority +-5$", report, re.M)
    assert "clear the key too" in await run("jobs edit j --clear limit-name", code=2)
    await run("limits delete mail")
    await run("jobs show j")


async def test_dead_letters_are_listed_and_replayed(tw, run):
    await tw.executor({"flaky": handler(FAILURE, SUCCESS)})
    failed = await run("jobs create flaky --name j --max-retries 0 --wait --json", code=7)
    assert re.search(rf"{failed['fireId']} +j .* it broke", await run("dead-letters list"))
    assert "give one of" in await run("dead-letters replay", code=2)
    assert "Would replay 1 dead letter." in await run("dead-letters replay --job j --dry-run")
    assert "Replaying 1" in await run("dead-letters replay", failed["fireId"])
    await tw.until(failed, status="SUCCEEDED")
    await run("dead-letters replay", failed["fireId"], code=3)
    assert len((await run("runs list j --all --json"))["items"]) == 2
    assert "Only the first 1 " in await run("runs list -n 1")
    assert "SUCCEEDED" not in await run("runs list --status failed")


async def test_a_backfill_reads_dates_in_the_zone_of_the_job(tw, run):
    await tw.executor({"t": handler(FAILURE, SUCCESS)})
    await run("jobs create t --name j --cron @daily --timezone Asia/Tokyo --max-retries 0")
    line = "jobs backfill j --since 2020-01-01 --until 2020-01-04"
    assert "3 occurrences.\n  Wed 2020-01-01 00:00:00 JST" in await run(f"{line} --dry-run")
    assert "1 of 3 did not succeed" in await run(f"{line} --wait", code=7)
    again = await run(f"{line} --wait")
    assert "Left out 2 that succeeded" in again
    assert "All 1 succeeded" in again


async def test_limits_alerts_and_cancelling_by_label(run, receiver):
    await run("limits set mail --concurrency 3")
    await run(f"alerts set pager --target {receiver.url} --on LATE --label team:a")
    assert re.search(r"mail +3 ", await run("limits list"))
    assert re.search(r"pager +late +team:a", await run("alerts list"))
    for noun, name in (("limits", "mail"), ("alerts", "pager")):
        await run(f"{noun} delete {name}")
        assert await run(f"{noun} list --json") == {"items": []}
    for team in "aab":
        await run(f"jobs create t --delay 1h --label team:{team}")
    assert await run("jobs cancel --label team:a") == "Cancelled 2 jobs.\n"


async def test_users_text_reaches_the_terminal_as_text(tw, run):
    await tw.executor({"t": handler(Outcome("FAILED", error=HOSTILE, error_code="\x1b[2J"))})
    job = await tw.create(type="t", name="j", maxRetries=0, payload=HOSTILE, labels={"k": HOSTILE})
    await tw.finished(job)
    for line in ("jobs show j", "runs list", "dead-letters list"):
        text = re.sub(r"\x1b\[\d+m", "", await run(line, color=True))
        assert "[bold red]x[/] \\x1b]0;title\\x07" in text
        assert text.replace("\n", "").isprintable()
    env = {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    raw = await asyncio.to_thread(
        CliRunner().invoke, main, ["jobs", "show", "j", "--json"], env=env
    )
    assert raw.output.removesuffix("\n").isprintable()
    assert json.loads(raw.output)["payload"] == HOSTILE


async def test_each_kind_of_error_has_its_message_and_exit_code(tw, run):
    await run("jobs create t --name taken --delay 1h")
    for line, code, words in [
        ("jobs create", 2, "the name of a task"),
        ("jobs create t --payload {a}", 2, "Give JSON"),
        ("jobs create t --payload @missing.json", 2, "cannot read `missing.json`"),
        ("jobs create t --cron @never", 2, "the aliases are"),
        ("jobs create t --label team", 2, "key:value"),
        ("jobs create t --label k:\udcff", 2, "not Unicode"),
        ("jobs list --since yesterdayish", 2, "how long ago"),
        ("jobs show a/runs", 2, "contains `/`"),
        ("jobs edit taken", 2, "give a flag"),
        ("jobs show nobody", 3, "nobody"),
        ("jobs create t --name taken", 4, "taken"),
    ]:
        assert words in await run(line, code=code)
    await run("jobs list", key="tw_wrong", code=5)
    await run("jobs pause taken", key=(await tw.tenant("acme", read_only=True)).key, code=5)
    await tw.stop_nodes()
    assert f"no answer from {tw.url}" in await run("status", code=6)


async def test_the_shell_completes_job_names(run):
    await run("jobs create t --name nightly --delay 1h")
    words = {"COMP_WORDS": "tickwheel jobs show ni", "COMP_CWORD": "3"}
    env = words | {"_TICKWHEEL_COMPLETE": "bash_complete"}
    assert await run("", env=env, prog_name="tickwheel") == "plain,nightly\n"
    assert "_TICKWHEEL_COMPLETE=zsh_complete" in await run("completion zsh")


async def test_follow_prints_each_run_once_and_outlasts_a_restart(tw, receiver, tmp_path):
    async def finish(count):
        jobs = await tw.create_many([{"target": receiver.url}] * count)
        return [(await tw.finished(job))["jobId"] for job in jobs]

    await finish(3)
    wanted = await finish(1)
    env = clean_environment(tmp_path) | {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    arguments = [TICKWHEEL, "runs", "follow", "--last", "1", "--json"]
    follow = Command(arguments, tmp_path / "log", env=env)

    def printed():
        return re.findall(r'"jobId":"([^"]+)"', follow.output)

    try:
        await eventually(printed, 90)
        await tw.stop_nodes()
        await eventually(lambda: "Still trying" in follow.output)
        await tw.start_node(port=int(tw.url.rpartition(":")[2]))
        wanted += await finish(20)
        await eventually(lambda: len(printed()) >= len(wanted))
    finally:
        code = await asyncio.to_thread(follow.stop)
    assert (code, sorted(printed())) == (0, sorted(wanted))
