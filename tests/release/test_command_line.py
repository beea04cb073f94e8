import json

import pytest
import yaml

from tests.release.copies import address_of, kill

# A command line, its exit code, and something that it prints.
SCRIPT = [
    ("limits set mail --concurrency 2 --rate 100 --per 1m", 0, "mail"),
    ("limits list --json", 0, '"concurrency":2'),
    ("alerts set chat --target {url} --on late --label a:b --cooldown 1m", 0, "chat"),
    ("alerts list", 0, "chat"),
    ("alerts delete chat", 0, "chat"),
    ("jobs create {url} --name ping --header A:b --payload [1] --wait --json", 0, "SUCCEEDED"),
    ("jobs create {url}/gone --name broken --wait", 7, "410"),
    ("jobs create {url} --name report --cron '0 2 29 2 *' --timezone Asia/Tokyo", 0, "report"),
    ("jobs edit report --label team:billing --limit-name mail --json", 0, '"limitName":"mail"'),
    ("jobs pause report --json", 0, "PAUSED"),
    ("jobs show report", 0, "Asia/Tokyo"),
    ("jobs resume report --json", 0, "SCHEDULED"),
    ("jobs trigger report --wait --json", 0, "SUCCEEDED"),
    ("jobs backfill report --since 2020-01-01 --until 2021-01-01 --wait", 0, ""),
    ("jobs events report", 0, "backfilled"),
    ("jobs list --label team:billing", 0, "report"),
    ("runs list report --json", 0, "2020-02-28T17:00:00Z"),
    ("runs list --status failed --since 2h", 0, "410"),
    ("dead-letters list --json", 0, "http_410"),
    ("dead-letters replay --job broken --json", 0, '"count":1'),
    ("status", 0, "webhook"),
    ("export", 0, "0 2 29 2 *"),
    ("jobs create {url} --name report", 4, "report"),
    ("jobs create {url} --limit-name none", 2, "none"),
    ("jobs show nothing", 3, "nothing"),
    ("jobs cancel --label team:billing --json", 0, '"count":1'),
    ("limits delete mail", 0, "mail"),
]

SCHEDULES = """
set: shop
limits:
  database: {concurrency: 2, rate: 10, per: 90s}
alerts:
  chat: {target: "${URL}/chat", on: [failed, late], labels: {team: a}, lateAfter: 300, cooldown: 1h}
jobs:
  - name: report
    type: report
    payload: {price: 1.10, country: NO, list: [1, ~, é]}
    schedule: {cron: "0 8 * * MON-FRI", timezone: Europe/Berlin, jitter: 90s}
    labels: {team: a}
    maxRetries: 3
    backoff: {initial: 1s, factor: 1.5, max: PT15M}
    timeout: 600
    overlap: skip
    catchUp: none
    deadline: 2h
    limitName: database
  - name: ping
    target: ${URL}/ping
    method: get
    headers: {X-Token: secret}
    schedule: {every: 1mo, startAt: "2098-01-31 09:00", endAt: "2099-01-01 09:00", count: 5,
               timezone: America/New_York}
  - {name: once, taskId: report, parameters: [1], schedule: {runAt: "2099-01-01T00:00:00+02:00"}}
  - {name: resting, type: report, schedule: {cron: "@daily"}, paused: true}
"""


@pytest.mark.parametrize("copy", ["released", "today"])
async def test_a_script_for_the_released_commands_works(copy, released, today, tw, receiver):
    receiver.respond = lambda request: 410 if request.path == "/gone" else 200
    lines = [line.format(url=receiver.url) for line, _, _ in SCRIPT]
    commands = released if copy == "released" else today
    results = await commands.try_commands(*lines, env=address_of(tw))
    for (line, code, text), (exited, stdout, stderr) in zip(SCRIPT, results, strict=True):
        assert exited == code, (line, stdout, stderr)
        assert text in stdout + stderr, line


async def test_a_file_that_the_release_applied_shows_no_change(released, today, blank, receiver):
    (released.home / "schedules.yaml").write_text(SCHEDULES)
    apply, url = "apply schedules.yaml --prune --json", {"URL": receiver.url}
    node = await released.start_first_node(blank, roles="gateway")
    applied, exported = await released.commands(apply, "export", env=address_of(blank) | url)
    assert len(json.loads(applied)["changes"]) == 6
    kill(node)

    await blank.start_node(roles="gateway")
    jobs = await blank.all("/v1/jobs")
    for copy in (today, released):
        applied, again = await copy.commands(apply, "export", env=address_of(blank) | url)
        assert json.loads(applied)["changes"] == []
        assert yaml.safe_load(again) == yaml.safe_load(exported)
    assert await blank.all("/v1/jobs") == jobs
