"""What the tests of jobs' stories share."""

import html
import re
from datetime import timedelta

from tests.support.installation import eventually
from tickwheel.gateway.dashboard import receipts

YEARLY = {"cron": "@yearly", "timezone": "Asia/Tokyo"}


def path_of(job, fire_id=None):
    return f"/ui/jobs/{job['jobId']}" + (f"/fires/{fire_id}" if fire_id else "")


async def act(visitor, path, **form):
    """The address that the action leads to."""
    answer = await visitor.submit(path, **form)
    assert answer.status == 303, answer.text
    return answer.headers["Location"]


async def notice(visitor, address):
    seen = await visitor.get(address)
    assert seen.status == 200, seen.text
    found = re.search(r'<div id="notices".*?</div>', seen.html, re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", found)).split())


async def notice_says(visitor, address, words):
    seen = []

    async def probe():
        seen[:] = [await notice(visitor, address)]
        return words in seen[0]

    try:
        await eventually(probe)
    except AssertionError:
        raise AssertionError(f"wanted {words!r}, and the notice is {seen}") from None


async def page_says(visitor, address, words):
    async def probe():
        seen = await visitor.get(address)
        return seen if words in seen.text else None

    return await eventually(probe)


def let_time_pass(monkeypatch):
    monkeypatch.setattr(receipts, "_FRESH", timedelta(seconds=-1))


def link(seen, words):
    found = re.search(rf'<a [^>]*href="([^"]+)"[^>]*>{words}</a>', seen.html)
    return found and html.unescape(found[1]).partition("#")[0]


async def add_runs(tw, job, count, status="SKIPPED", task=None):
    """Each of a fire of its own, after all that the job has. The last is the job's last run."""
    await tw.sql(
        """WITH added AS (
            INSERT INTO job_runs (job_id, id, scheduled_for, finished_at, occurrences, attempt,
                                  status, result_truncated, tenant, task, error, error_code)
            SELECT $1, nextval('fences'), at, at, 1, 1, $3::text::run_status, false, 'acme', $4,
                'made up', 'overlap'
            FROM generate_series(1, $2) n, LATERAL (SELECT now() + n * interval '1 us' AS at) later
            RETURNING *
        )
        UPDATE jobs SET last_status = r.status, last_run = ROW(r.id, r.task, r.scheduled_for, NULL,
            r.finished_at, 1, r.status, 1, NULL, NULL, false, r.error, r.error_code)::run
        FROM (SELECT * FROM added ORDER BY id DESC LIMIT 1) r WHERE jobs.id = $1""",
        job["jobId"],
        count,
        status,
        task or job["type"],
    )
