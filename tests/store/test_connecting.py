import asyncio
import shutil
import subprocess
from urllib.parse import urlsplit

import asyncpg
import pytest

from tests.support.installation import eventually
from tickwheel.cli.embedded import PostgresServer
from tickwheel.config.settings import Settings
from tickwheel.domain.problems import Invalid, Unavailable
from tickwheel.store import connecting
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server with a certificate for 127.0.0.1: its URL, and that certificate."""

    async def switch_on():
        connection = await asyncpg.connect(server.url)
        await connection.execute("ALTER SYSTEM SET ssl = on")
        await connection.execute("SELECT pg_reload_conf()")
        await eventually(lambda: connection.fetchval("SELECT current_setting('ssl')::bool"))
        await connection.close()

    with PostgresServer(tmp_path_factory.mktemp("tls")) as server:
        key, certificate = server.data / "server.key", server.data / "server.crt"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
        subprocess.run(
            [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
            check=True,
            capture_output=True,
        )
        shutil.chown(key, server.data.stat().st_uid)
        asyncio.run(switch_on())
        yield server.url, certificate
    shutil.rmtree(server.data)


async def ask(url, query="SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"):
    async with Database(Settings(database_url=url)) as db, db.session() as session:
        return await session.fetchval(query)


async def start(url):
    async with Database(Settings(database_url=url)) as db:
        await migrate(db)


@pytest.mark.parametrize(
    ("query", "warned"),
    [
        ("sslmode=require&channel_binding=require", ["channel_binding"]),
        ("channel_binding=prefer&gssencmode=disable&connect_timeout=10&sslsni=1", []),
        ("ssl=true&keepalives_idle=30&require_auth=none", ["keepalives_idle", "require_auth"]),
        ("sslrootcert=system", []),
        ("sslmode=verify-full&sslrootcert=system&ssl_min_protocol_version=TLSv1.3", []),
    ],
)
async def test_libpqs_parameters_are_honoured_or_named(tls, monkeypatch, caplog, query, warned):
    url, certificate = tls
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    connecting._warn_once.cache_clear()
    assert await ask(f"{url}?{query}") is True
    assert [each.args[0] for each in caplog.records if each.name == connecting.__name__] == warned


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [("PGCHANNELBINDING", "require", "channel_binding"), ("PGSSLROOTCERT", "system", "system")],
)
async def test_a_variable_that_is_not_honoured_is_named(
    postgres_url, monkeypatch, caplog, variable, value, named
):
    monkeypatch.setenv(variable, value)
    connecting._warn_once.cache_clear()
    assert await ask(postgres_url) is False
    assert named in caplog.text


async def test_other_parameters_reach_the_server(postgres_url):
    url = f"{postgres_url}?fallback_application_name=a%26b&work_mem=7MB"
    query = "SELECT current_setting('application_name') || current_setting('work_mem')"
    assert await ask(url, query) == "a&b7MB"


async def test_the_port_may_be_a_parameter(postgres_url):
    port = urlsplit(postgres_url).port
    url = postgres_url.replace(f":{port}/", "/") + f"?port={port}"
    assert connecting.connect_options(url)["port"] == port
    assert await ask(url, "SELECT inet_server_port()") == port


@pytest.fixture
def services(tmp_path, monkeypatch):
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    return tmp_path / "services"


@pytest.mark.parametrize("base", ["postgresql://", "postgresql:///"])
async def test_a_service_gives_what_the_url_does_not(postgres_url, services, base):
    at = urlsplit(postgres_url)
    services.write_text(
        f"# ours\n[a]\nhost={at.hostname}\nport={at.port}\nuser={at.username}\n"
        f"password={at.password}\ndbname={at.path[1:]}\napplication_name=50% a\nwork_mem=5MB\n"
    )
    query = "SELECT current_setting('application_name') || current_setting('work_mem')"
    assert await ask(f"{base}?service=a&work_mem=7MB", query) == "50% a7MB"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot be read"),
        ("[other]\n", "has no service `a`"),
        ("password=hunter2\n", "`name=value` lines"),
        ("[a]\nchannel_binding=require\n", "rejected SSL"),
    ],
)
async def test_a_service_is_never_passed_over(postgres_url, services, text, complaint):
    if text:
        services.write_text(text)
    with pytest.raises(Invalid, match=complaint) as refusal:
        await start(f"{postgres_url}?service=a")
    assert "hunter2" not in str(refusal.value)


async def test_the_systems_authorities_are_really_asked(tls):
    with pytest.raises(Invalid, match="certificate verify failed"):
        await start(f"{tls[0]}?sslrootcert=system")


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        ("_missing", "does not exist"),
        ("?pgbouncer=true", "pgbouncer"),
        ("?work_mem=much", "work_mem"),
        ("?sslmode=yes", "sslmode"),
        ("?sslmode=require", "rejected SSL"),
        ("?channel_binding=require", "rejected SSL"),
        ("?channel_binding=require&sslmode=disable", "needs TLS"),
        ("?sslmode=require&sslrootcert=system", "verify-full"),
        ("?sslmode=verify-ca&sslrootcert=/missing.pem", "missing.pem"),
        ("?connect_timeout=soon", "connect_timeout"),
    ],
)
async def test_bad_configuration_is_no_outage(postgres_url, ending, complaint):
    with pytest.raises(Invalid, match=complaint):
        await start(postgres_url + ending)


@pytest.mark.parametrize("password", ["hunter2", "hunter2/x"])
async def test_a_bad_password_ends_a_start_but_later_is_an_outage(postgres_url, password):
    url = postgres_url.replace(urlsplit(postgres_url).password, password)
    with pytest.raises(Invalid, match="password") as refusal:
        await start(url)
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(Unavailable):
        await ask(url)
