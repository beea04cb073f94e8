"""A commit gives one job and a rollback none, through each library and on each database."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support.processes import CHECKOUT
from tickwheel import outbox_table

pytestmark = pytest.mark.parametrize("library", ["Blocking", "Awaited", "Django"])


async def payloads_after(tw, *arguments):
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, Path(__file__).with_name("application.py"), *arguments],
        env=tw.environment(url=tw.url, api_key=tw.key) | {"PYTHONPATH": str(CHECKOUT)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return sorted(job["payload"] for job in await tw.all("/v1/jobs"))


async def test_jobs_follow_commits_through_kills_forks_and_outages(tw, url, library):
    payloads = await payloads_after(tw, library, url.render_as_string(False), "real")

    assert payloads == sorted(f"yes {n}" for n in range(1, 50))
    found = sa.inspect(sa.create_engine(url, poolclass=sa.NullPool))
    table = outbox_table(sa.MetaData())
    assert [(c["name"], c["nullable"]) for c in found.get_columns(table.name)] == [
        (c.name, c.nullable) for c in table.columns
    ]
    assert {i["name"]: i["column_names"] for i in found.get_indexes(table.name)} == {
        i.name: i.columns.keys() for i in table.indexes
    }


async def test_a_fake_gets_the_jobs_before_the_commit_returns(tw, library):
    payloads = await payloads_after(tw, library, "sqlite://", "diverted")

    assert payloads == [f"yes {n}" for n in range(1, 9)]
