"""A database that a release wrote opens whole and goes on firing.

Filling it is slow, so one test takes all the steps.
"""

import pytest

from tests.release.answers import differences
from tests.release.copies import kill
from tests.release.database import going_on
from tests.release.database.access import Access
from tests.release.database.census import missing_rows
from tests.release.database.showing import all_that_shows, is_still
from tests.release.database.stock import Stock, respond
from tests.support.installation import eventually


@pytest.mark.timeout(400)
async def test_a_released_database_opens_whole_and_goes_on_firing(released, today, blank, receiver):
    receiver.respond = respond
    gateway = await released.start_first_node(blank, roles="gateway")
    access, stock = Access(blank), Stock(blank, receiver.url)
    await access.grant(released)
    await stock.fill(released)
    assert await missing_rows(blank) == []
    await eventually(lambda: is_still(blank))
    then = await all_that_shows(blank)
    first_page = await blank.get("/v1/jobs", limit=5)
    kill(gateway)

    # Without a scheduler nothing moves, so any difference is the upgrade's.
    await blank.start_node(roles="gateway")
    await validate_constraints(blank)
    assert differences(then, await all_that_shows(blank)) == []
    rest = await blank.all("/v1/jobs", cursor=first_page["nextCursor"])
    assert differences(then["/v1/jobs"][5:], rest) == []
    await access.check(today)
    for path, body, headers, first in stock.answers:
        again = await blank.request("POST", path, body, headers=headers)
        assert (again.status, differences(first.json, again.json)) == (first.status, []), path
        assert again.headers["Idempotent-Replayed"] == "true"

    receiver.respond = lambda request: 200
    attempts = await going_on.check_that_all_goes_on(blank, then["/v1/jobs"])
    going_on.check_the_attempts(stock.jobs, then["/v1/runs"], attempts)
    await going_on.check_the_webhooks(receiver, access.secrets)
    await going_on.check_that_dead_letters_replay(blank, then["/v1/dead-letters"])


async def validate_constraints(tw):
    """A migration may spare the existing rows a new check, but they must pass it all the same."""
    for table, name in await tw.sql(
        """SELECT conrelid::regclass::text, conname FROM pg_constraint
        WHERE connamespace = current_schema()::regnamespace AND NOT convalidated"""
    ):
        await tw.sql(f'ALTER TABLE {table} VALIDATE CONSTRAINT "{name}"')
