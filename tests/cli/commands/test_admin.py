import asyncio
import json

import pytest
from click.testing import CliRunner

from tests.support.installation import Api, eventually
from tests.support.requests import LATER
from tickwheel.cli.embedded import free_port
from tickwheel.cli.main import main


@pytest.fixture
def cli(idle, tmp_path):
    async def run(*arguments, status=0, **settings):
        env = idle.environment(**settings) | {"HOME": str(tmp_path), "XDG_STATE_HOME": None}
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, env=env, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return run


async def test_a_key_works_until_it_is_revoked_and_is_shown_only_once(tw, cli):
    key = (await cli("keys", "create", "--tenant", "shop", "--note", "till [red]1")).removesuffix(
        "\n"
    )
    shop = Api(tw.http, tw.url, key)
    await shop.create(**LATER)
    assert await tw.all("/v1/jobs") == []

    (listed,) = json.loads(await cli("keys", "list", "--tenant", "shop", "--json"))["items"]
    table = await cli("keys", "list")
    assert listed["id"] in table
    assert "till [red]1" in table
    assert key not in table + str(listed)

    await cli("keys", "revoke", listed["id"])
    assert (await shop.request("GET", "/v1/jobs")).status == 401


async def test_a_read_only_key_changes_nothing(tw, cli):
    key = await cli("keys", "create", "--tenant", "acme", "--read-only")
    reader = Api(tw.http, tw.url, key.strip())
    assert await reader.all("/v1/jobs") == []
    assert (await reader.request("POST", "/v1/jobs", LATER)).status == 403


async def test_restrictions_are_set_and_lifted_one_by_one(tw, cli):
    async def creating(task):
        return (await tw.request("POST", "/v1/jobs", {"type": task, "paused": True})).status

    await cli("tenants", "set", "acme", "--tasks", "mail, sms", "--max-active-jobs", "1")
    assert [await creating(task) for task in ("fax", "sms", "sms")] == [403, 201, 429]
    lifted = await cli("tenants", "set", "acme", "--max-active-jobs", "None", "--json")
    assert json.loads(lifted)["items"][0]["tasks"] == ["mail", "sms"]
    await cli("tenants", "set", "acme", "--tasks", "ALL")

    async def allowed():
        return await creating("fax") == 201

    await eventually(allowed)


async def test_a_secret_is_printed_only_when_asked_for(idle, cli):
    await cli("tenants", "create", "acme")
    assert await cli("tenants", "secret", "acme") == f"{idle.secret}\n"
    assert idle.secret not in await cli("tenants", "list") + await cli("tenants", "list", "--json")
    rotated = await cli("tenants", "rotate-secret", "acme", "--grace", "1h")
    assert await cli("tenants", "secret", "acme") == rotated != f"{idle.secret}\n"


async def test_migrate_says_what_it_did(idle, cli):
    await idle.sql(f"DROP SCHEMA {idle.namespace} CASCADE")
    assert "Migrated to version" in await cli("migrate")
    assert "up to date" in await cli("migrate")


async def test_mistakes_are_named(cli):
    for arguments, complaint in {
        ("tenants", "secret", "nobody"): "no tenant `nobody`",
        ("tenants", "create", "two words"): "tenant",
        ("tenants", "set", "acme"): "--max-active-jobs",
        ("tenants", "set", "acme", "--tasks", ""): "--tasks",
        ("tenants", "set", "acme", "--max-request-rate", "0"): "--max-request-rate takes",
        ("tenants", "rotate-secret", "acme", "--grace", "soon"): "--grace",
        ("keys", "revoke", "tw_0123456789"): "no key `tw_0123456789`",
        ("keys", "list", "--tenant", "nobody"): "no tenant `nobody`",
    }.items():
        assert complaint in await cli(*arguments, status=1 if complaint[:3] == "no " else 2)


async def test_a_missing_or_unreachable_database_is_named(cli):
    assert "set TICKWHEEL_DATABASE_URL" in await cli("migrate", status=1, database_url="")
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db"
    complaint = await cli("migrate", status=1, database_url=url)
    assert "cannot reach Postgres" in complaint
    assert "hunter2" not in complaint
