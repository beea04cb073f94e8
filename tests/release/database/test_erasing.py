"""What a release stored can be erased, and its client can read what is left."""

import json

from aiohttp import web

from tests.release.copies import address_of
from tests.support.installation import eventually
from tests.support.remains import tables_with
from tests.support.requests import LATER

CREATE = "jobs create t --name SECRET-one --label a:b --idempotency-key one --json"


async def test_nothing_that_a_release_stored_is_left(released, blank, receiver):
    receiver.respond = lambda request: web.Response(status=410, text=request.body.decode())
    node = await released.start_first_node(blank)
    await blank.put("/v1/alerts/a", {"target": receiver.url, "cooldown": "1h"})
    mine = {"target": receiver.url, "payload": "SECRET", "labels": {"a": "b"}}
    await blank.create(**mine, name="SECRET-sent")
    await eventually(lambda: blank.all("/v1/dead-letters", label="tickwheel.alert:a"))
    batch = {"jobs": [LATER | {"payload": "KEPT"}, mine | {"name": "SECRET-unsent"}]}
    answer = await blank.post("/v1/jobs/batch", batch, headers={"Idempotency-Key": "batch"})
    await blank.finished(answer["items"][1])
    (created,) = await released.commands(CREATE, env=address_of(blank))
    node.process.terminate()
    node.wait()
    await blank.start_node()
    held = (await tables_with(blank, "SECRET"))["SECRET"]
    assert held >= {"jobs", "job_runs", "alert_events", "idempotency_keys"}

    assert await blank.delete("/v1/jobs", label="a:b", erase="true") == {"count": 3}

    (again,) = await released.commands(CREATE, env=address_of(blank))
    assert json.loads(again)["jobId"] == json.loads(created)["jobId"]
    assert await tables_with(blank, "SECRET", "KEPT") == {"KEPT": {"jobs", "idempotency_keys"}}
