"""TLS, client certificates and credentials files."""

import asyncio
import base64
import json
import os
import subprocess
import time
from contextlib import closing

import nkeys
import pytest

from tests.support.installation import Running, eventually
from tests.support.nats_version import nats_version
from tickwheel import Worker
from tickwheel.bus.connection import Bus
from tickwheel.cli.embedded import NatsServer


def certificate(folder, name):
    """Self-signed, so each is also its own authority."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*request.split(), *subject, "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    return cert, key


@pytest.fixture
def tls(tmp_path):
    """A server's configuration that demands a client certificate, and the settings to match."""
    (cert, key), (our_cert, our_key) = (certificate(tmp_path, n) for n in ("server", "client"))
    config = (
        f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{our_cert}", verify: true }}'
    )
    return config, {"nats_tls_ca": cert, "nats_tls_cert": our_cert, "nats_tls_key": our_key}


def new_key(kind):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), kind)))


def jwt(issuer, subject, **claims):
    def part(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    body = {
        "iat": int(time.time()),
        "iss": issuer.public_key.decode(),
        "sub": subject.public_key.decode(),
        "nats": claims | {"version": 2},
    }
    header = {"typ": "JWT", "alg": "ed25519-nkey"}
    signed = b".".join(part(json.dumps(each).encode()) for each in (header, body))
    return (signed + b"." + part(issuer.sign(signed))).decode()


def operator_mode(credentials):
    """Writes a user's credentials file, and gives the configuration of a server that takes it."""
    operator, user = new_key(nkeys.PREFIX_BYTE_OPERATOR), new_key(nkeys.PREFIX_BYTE_USER)
    system, account = (new_key(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
    jetstream = {"disk_storage": -1, "streams": -1, "consumer": -1}
    accounts = {
        key.public_key.decode(): jwt(operator, key, type="account", limits=limits | more)
        for key, more in ((system, {}), (account, jetstream))
    }
    credentials.write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    return f"""authorization {{}}
        operator: "{jwt(operator, operator, type="operator")}"
        system_account: "{system.public_key.decode()}"
        resolver: MEMORY
        resolver_preload: {json.dumps(accounts)}"""


async def complaint_of(settings, caplog):
    bus = Bus(settings, "test")
    running = Running(bus.run, bus)
    try:
        await eventually(lambda: "NATS:" in caplog.text or bus.connections)
        assert not bus.connections
    finally:
        await running.stop()
    return caplog.text


async def test_nodes_and_workers_use_tls_and_a_credentials_file(idle, tls, tmp_path, monkeypatch):
    config, settings = tls
    credentials = tmp_path / "user.creds"
    for name, path in (settings | {"nats_credentials": credentials}).items():
        monkeypatch.setenv(f"TICKWHEEL_{name.upper()}", str(path))
    with NatsServer(tmp_path, config=f"{config}\n{operator_mode(credentials)}") as server:
        url = f"tls://127.0.0.1:{server.port}"
        node = await idle.start_node(nats_url=url)
        worker = Worker(url, namespace=idle.namespace)
        worker.task("mail")(lambda payload: "sent")
        async with worker:
            job = await idle.until(await idle.create(type="mail"), status="SUCCEEDED")
        assert job["lastRun"]["result"] == "sent"
        await node.stop()


async def test_a_server_may_take_up_handshake_first_and_drop_it(idle, tls, tmp_path):
    config, settings = tls
    if nats_version() < (2, 11):
        pytest.skip("this NATS may not know `handshake_first`")
    first = config.replace("verify:", "handshake_first: true, verify:")
    with NatsServer(tmp_path, config=first) as server:
        bus = Bus(idle.settings(nats_url=server.url, **settings), "test")
        running = Running(bus.run, bus)
        await eventually(lambda: bus.is_up)
        await asyncio.to_thread(server.stop)
        server.config = config
        await asyncio.to_thread(server.start)
        await eventually(lambda: bus.connections == 2)
        await running.stop()


async def test_one_silence_does_not_shut_out_a_server_that_speaks_first(idle):
    """OpenSSL 3.2 does not call plain text a wrong version. An alert stands in for its error."""
    openings = []

    async def serve(reader, writer):
        with closing(writer):
            openings.append(await reader.read(1))
            writer.write(b"\x15\x03\x03\x00\x02\x02\x28")
            await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"tls://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        bus = Bus(idle.settings(nats_url=url), "test")
        running = Running(bus.run, bus)
        await eventually(lambda: len(openings) >= 3)
        await running.stop()
    assert openings[:3] == [b"", b"\x16", b""]


async def test_a_server_of_another_authority_is_refused(idle, tls, tmp_path, caplog):
    config, settings = tls
    with NatsServer(tmp_path, config=config) as server:
        wrong = settings | {"nats_tls_ca": settings["nats_tls_cert"], "nats_url": server.url}
        assert "certificate verify failed" in await complaint_of(idle.settings(**wrong), caplog)


async def test_a_server_without_tls_is_refused_when_tls_was_asked_for(idle, caplog):
    url = idle.nats_url.replace("nats://", "tls://")
    assert "secure connection not available" in await complaint_of(
        idle.settings(nats_url=url), caplog
    )


async def test_a_wrong_password_is_named_as_the_cause_and_not_logged(idle, caplog):
    url = f"nats://tickwheel:hunter2@{idle.nats_url.partition('@')[2]}"
    complaint = await complaint_of(idle.settings(nats_url=url), caplog)
    assert "authorization" in complaint.lower()
    assert "hunter2" not in complaint
