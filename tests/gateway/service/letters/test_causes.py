"""Which dead letters have one cause, and that the counts of the causes follow every change."""

import asyncio
from traceback import format_exception

import asyncpg

from tests.support.installation import FAILURE
from tests.support.tasks import Task, no_fires_left, refusal
from tickwheel.cli.schedules.commands import CommandFailed
from tickwheel.domain.text.phrases import gist

PATH = "/v1/dead-letters"


def traceback(line, last):
    return (
        "Traceback (most recent call last):\n"
        f'  File "/app/{line}.py", line 7, in send\n    {line}()\n    ^^^^^\n{last}'
    )


def in_group(error):
    try:
        try:
            raise error
        except Exception:
            raise ExceptionGroup("unhandled errors in a TaskGroup", [error]) from None
    except ExceptionGroup as group:
        return "".join(format_exception(group))


def command(lines, last):
    return str(CommandFailed(1, "copying a table\n" * lines + last))


# Each list is one cause.
ERRORS = [
    ["order 7 was refused", "order 1234567 was refused", "order A-17b was refused"],
    ["order 7 was lost"],
    ["no user 0b5c1f0e-aaaa-4bbb-8ccc-ddddeeeeffff", "no user deadbeef", "no user a.b@c.org"],
    ["cus_9s6XKzkNRiz8i3 has no card", "cus_NffrFeUfNVxxib has no card"],
    [
        "closed until 2026-03-01T10:00:00+01:00",
        "closed until 2026-03-02 09:15:00",
        "closed until Tue, 29 Dec 2026 03:00:00",
    ],
    ["gave up after 1.5 s", "gave up after 250 ms", "gave up after 1 second", "gave up after 3s"],
    ["rows [1, 2, 3] are locked", "rows [70] are locked"],
    ["HTTP 500 from /orders/17", "HTTP 500 from /orders/18"],
    ["HTTP 503 from /orders/17"],
    [traceback("one", "KeyError: 'email'"), traceback("other", "KeyError: 'email'")],
    [traceback("one", "KeyError: 'name'")],
    ["the lease ran out: web-12-0a1b2c died", "the lease ran out: db-7-ffffff died"],
    [in_group(TimeoutError("db 1")), in_group(TimeoutError("db 2"))],
    [in_group(TimeoutError("mail"))],
    [command(lines, "No space left on device") for lines in (0, 1, 60)],
    [command(60, "Permission denied\n\tSee the manual.")],
    [command(60, "Connection refused\n\tSee the manual.")],
    [None, ""],
]

ADD = """INSERT INTO dead_letters
    (fire_id, job_id, scheduled_for, attempts, tenant, task, host, error_code, error)
    VALUES (gen_random_uuid(), gen_random_uuid(), now(), 1, $1, $2, $3, $4, $5)"""


async def counts_agree(tw):
    kept = "SELECT cause, sum(letters) FROM causes GROUP BY 1 HAVING sum(letters) <> 0"
    real = dict(await tw.sql("SELECT cause, count(*) FROM dead_letters GROUP BY 1"))
    assert dict(await tw.sql(kept)) == real
    return sorted(real.values())


async def test_messages_that_differ_only_in_ids_numbers_or_times_have_one_cause(idle):
    wordings = []
    for errors in ERRORS:
        rows = await idle.sql("SELECT DISTINCT wording_of(unnest($1::text[]))", errors)
        assert len(rows) == 1, rows
        wordings.append(rows[0][0])
    assert len(set(wordings)) == len(ERRORS)


def test_a_cause_is_shown_by_the_words_that_tell_it_apart():
    assert gist(in_group(TimeoutError("db"))) == "TimeoutError: db"
    assert gist(command(60, "No space left")) == "exited with status 1 … No space left"


async def test_tenant_task_host_and_code_tell_causes_apart(idle):
    first = ["acme", "webhook", "a.example", "http_500", "it broke"]
    await idle.sql(ADD, *first)
    for n in range(5):
        await idle.sql(ADD, *first[:n], "other", *first[n + 1 :])
    await idle.sql(ADD, *first)
    assert await counts_agree(idle) == [1, 1, 1, 1, 1, 2]


async def test_the_counts_follow_failures_replays_discards_and_erasures(tw):
    await tw.executor({"t": Task(FAILURE), "u": Task(FAILURE)})
    jobs = [{"name": n, "type": "t" if n < "e" else "u", "maxRetries": 0} for n in "abcdef"]
    await tw.create_many(jobs)
    await no_fires_left(tw)
    assert await counts_agree(tw) == [2, 4]
    await tw.post(f"{PATH}/replay", {"all": True})
    await no_fires_left(tw)
    await tw.delete(PATH, jobId="a")
    await tw.delete("/v1/jobs/e", erase="true")
    assert await counts_agree(tw) == [1, 3]
    await tw.sql("UPDATE dead_letters SET error = NULL WHERE task = 'u'")
    assert await counts_agree(tw) == [1, 3]
    await tw.delete(PATH, all="true")
    assert await tw.sql("SELECT FROM causes") == []


async def test_nodes_that_record_the_same_cause_do_not_wait_for_each_other(idle):
    letter = "acme", "t", "", "code", "it broke"
    await idle.sql(ADD, *letter)
    slow = await asyncpg.connect(idle.postgres_url, server_settings={"search_path": idle.namespace})
    async with slow.transaction(), asyncio.timeout(30):
        await slow.execute(ADD, *letter)
        await idle.sql(ADD, *letter)
    await slow.close()
    assert await counts_agree(idle) == [3]
    await idle.sql(ADD, *letter)
    assert [tuple(row) for row in await idle.sql("SELECT letters FROM causes")] == [(4,)]


async def test_a_name_finds_the_letters_of_every_job_that_has_had_it(tw, monkeypatch):
    await tw.executor({"t": Task(FAILURE)})
    failing = {"type": "t", "maxRetries": 0}
    old = [await tw.finished(await tw.create(name="sync", **failing)) for _ in range(2)]
    renamed = await tw.create(name="sync", schedule={"cron": "@yearly"}, **failing)
    await tw.post("/v1/jobs/sync/trigger")
    await tw.until(renamed, failing=True)
    await tw.patch("/v1/jobs/sync", {"name": "other"})
    await tw.create(name="sync", type="t", schedule={"delay": "1h"})
    await tw.finished(await tw.create(name="stranger", **failing))
    ids = [job["jobId"] for job in (renamed, *old[::-1])]

    for few in (5000, 2):
        monkeypatch.setattr("tickwheel.store.letters.ways.FEW_NAMESAKES", few)
        assert [letter["jobId"] for letter in await tw.all(PATH, jobId="sync", limit=1)] == ids
        dry = await tw.post(f"{PATH}/replay", {"filter": {"jobId": "sync"}, "dryRun": True})
        assert dry["count"] == 3
    assert len(await tw.all(PATH, jobId=ids[1])) == 1
    assert await refusal(await tw.tenant("rival"), "GET", f"{PATH}?jobId=sync") == (
        404,
        "not_found",
    )
    assert await tw.delete(PATH, jobId="sync") == {"count": 3}
    assert [letter["jobName"] for letter in await tw.all(PATH)] == ["stranger"]
