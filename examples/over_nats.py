"""Another service schedules work over NATS, with nothing but a NATS client.

It needs TICKWHEEL_NATS_URL and TICKWHEEL_API_KEY (`tickwheel dev` has both in its connection.json),
and a running `tickwheel worker examples.tasks:worker`.
"""

import asyncio
import json
import os
import uuid
from typing import Any

import nats
from nats.aio.client import Client


async def ask(nc: Client, operation: str, body: object, key: str | None = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['TICKWHEEL_API_KEY']}"}
    if key:
        headers["Idempotency-Key"] = key
    reply = await nc.request(
        f"tickwheel.v1.jobs.{operation}", json.dumps(body).encode(), timeout=10, headers=headers
    )
    answer = json.loads(reply.data)
    if reply.headers and "Nats-Service-Error-Code" in reply.headers:
        raise RuntimeError(answer["detail"])
    return answer


async def main() -> None:
    nc = await nats.connect(os.environ["TICKWHEEL_NATS_URL"])
    welcome = {"type": "greet", "payload": {"name": "world"}, "schedule": {"delay": "1s"}}

    # With a key, a request that timed out can simply be sent again.
    key = str(uuid.uuid4())
    job, again = [await ask(nc, "create", welcome, key) for _ in range(2)]
    print("asked twice, one job:", job["jobId"] == again["jobId"])

    while not job["lastRun"]:
        await asyncio.sleep(0.2)
        job = await ask(nc, "get", {"jobId": job["jobId"]})
    print(job["status"], job["lastRun"]["result"])

    try:
        await ask(nc, "create", welcome | {"maxRetry": 3})
    except RuntimeError as refusal:
        print("refused:", refusal)
    await nc.close()


if __name__ == "__main__":
    asyncio.run(main())
