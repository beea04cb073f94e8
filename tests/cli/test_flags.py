"""A wrong value exits with 2, before any server is needed."""

import shlex

import pytest

from tests.support.command_line import tickwheel


@pytest.mark.parametrize(
    "line",
    [
        "serve --roles nothing",
        "worker tasks --health-port 70000",
        "worker tasks --host 127.0.0.1",
        "export --set 'two words'",
        "import-crontab - --timezone Mars/Olympus",
        "import-crontab - --timezone UTC --set 'two words'",
        "import-crontab missing --timezone UTC",
        "keys create --tenant 'two words'",
        "keys list --tenant 'two words'",
        "tenants set acme --tasks 'two words'",
        "tenants set acme --max-active-jobs many",
        "tenants rotate-secret acme --grace soon",
        "jobs list --since 9999y",
        "next @daily --after soon",
        "next --run-at 2030-01-01T00:00Z --timezone Mars/Olympus",
    ],
)
async def test_a_wrong_value_exits_with_2(line):
    await tickwheel("", "", *shlex.split(line), status=2, stdin="@daily ls")
