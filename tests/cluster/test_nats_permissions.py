"""deploy/nats-permissions.conf on a real server."""

import json
import re
from contextlib import suppress

import nats
import pytest

from tests.support.installation import PATIENCE, eventually
from tests.support.nats_version import nats_version
from tests.support.processes import CHECKOUT
from tickwheel import Worker
from tickwheel.cli.embedded import NatsServer

EXAMPLE = (CHECKOUT / "deploy/nats-permissions.conf").read_text()


class Users:
    def __init__(self, server):
        self.server, self.clients = server, []

    def url(self, user):
        return f"nats://{user}:secret-{user}@127.0.0.1:{self.server.port}"

    async def connect(self, user):
        """A client, and the list of what the server has refused it."""
        refusals = []

        async def on_error(error):
            refusals.append(str(error).lower())

        client = await nats.connect(
            self.url(user), inbox_prefix=f"_INBOX.{user}", error_cb=on_error
        )
        self.clients.append(client)
        return client, refusals


@pytest.fixture
async def users(request, idle, tmp_path, monkeypatch):
    config = EXAMPLE.replace("tickwheel", idle.namespace)
    if getattr(request, "param", "v1") == "v2":
        if nats_version() < (2, 14):
            pytest.skip("this NATS has no v2 ack subjects")
        config += "feature_flags { js_ack_fc_v2: true }"
    for user in re.findall(r'user: "(\w+)"', EXAMPLE):
        monkeypatch.setenv(f"{user.upper()}_PASSWORD", f"secret-{user}")
    with NatsServer(tmp_path, config=config) as server:
        users = Users(server)
        yield users
        for client in users.clients:
            await client.close()


@pytest.mark.parametrize("users", ["v1", "v2"], indirect=True)
async def test_nodes_workers_and_callers_have_the_rights_they_need(idle, users, receiver):
    await idle.start_node(nats_url=users.url("node"))
    caller, _ = await users.connect("billing")

    async def create(**job):
        with suppress(nats.errors.NoRespondersError):
            reply = await caller.request(
                f"{idle.namespace}.v1.jobs.create",
                json.dumps(job).encode(),
                timeout=PATIENCE,
                headers={"Authorization": f"Bearer {idle.key}"},
            )
            return json.loads(reply.data)

    worker = Worker(users.url("mailer"), namespace=idle.namespace)
    worker.task("mail.send")(lambda payload: None)
    async with worker:
        task = await eventually(lambda: create(type="mail.send"))
        for job in (task, await create(target=receiver.url)):
            await idle.until(job, status="SUCCEEDED")
    await idle.stop_nodes()
    assert "violation" not in users.server.log.read_text().lower()


@pytest.mark.parametrize("user", ["shop", "mailer"])
async def test_nobody_but_a_node_sees_fires_or_the_traffic_of_others(idle, users, user):
    ns = idle.namespace
    listening = [">", "_INBOX.>", "_INBOX.billing.>", "_INBOX.node.>", f"{ns}.news"]
    listening += [f"{ns}.v1.jobs.create", f"{ns}.fires.*", f"{ns}.ledger.any.finish"]
    sending = [f"{ns}.fires.webhook", f"{ns}.news", f"$JS.API.STREAM.MSG.GET.{ns}_fires"]
    sending += [f"$JS.API.CONSUMER.MSG.NEXT.{ns}_fires.webhook", "_INBOX.billing.x"]
    sending += {
        "shop": [f"{ns}.ledger.any.start", f"$JS.API.CONSUMER.MSG.NEXT.{ns}_fires.mail~send"],
        "mailer": [f"{ns}.v1.jobs.list"],
    }[user]

    client, refusals = await users.connect(user)
    for subject in listening:
        await client.subscribe(subject)
    for subject in sending:
        await client.publish(subject)
    expected = {f'subscription to "{subject.lower()}"' for subject in listening}
    expected |= {f'publish to "{subject.lower()}"' for subject in sending}
    await eventually(lambda: len(refusals) >= len(expected))
    assert {refusal.partition("violation for ")[2] for refusal in refusals} == expected
