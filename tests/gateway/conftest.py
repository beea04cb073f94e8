import json
from collections import namedtuple
from contextlib import suppress

import pytest
from nats import connect
from nats.errors import NoRespondersError

from tests.support.installation import PATIENCE, eventually

NatsReply = namedtuple("NatsReply", "error body headers")


@pytest.fixture
async def nats(tw):
    """A caller's connection, once the node answers on it."""
    client = await connect(tw.nats_url)

    async def answers():
        with suppress(NoRespondersError):
            return await client.request(f"$SRV.STATS.{tw.namespace}", timeout=PATIENCE)

    await eventually(answers)
    yield client
    await client.close()


@pytest.fixture
def ask(tw, nats):
    """Makes a request on one of the API's subjects. `error` is None or the status."""

    async def request(subject, body, headers=None, key=tw.key):
        reply = await nats.request(
            f"{tw.namespace}.v1.jobs.{subject}",
            body if isinstance(body, bytes) else json.dumps(body).encode(),
            timeout=PATIENCE,
            headers={"Authorization": f"Bearer {key}"} | (headers or {}),
        )
        headers = reply.headers or {}
        error = headers.get("Nats-Service-Error-Code")
        return NatsReply(error and int(error), json.loads(reply.data), headers)

    return request
