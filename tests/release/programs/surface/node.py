"""The running node's metrics and NATS subjects."""

import asyncio
import json
import os
import urllib.request

import nats
from prometheus_client.parser import text_string_to_metric_families


def fetch(path):
    with urllib.request.urlopen(os.environ["TICKWHEEL_URL"] + path, timeout=60) as reply:
        return reply.read().decode()


def describe(surface):
    for family in text_string_to_metric_families(fetch("/metrics")):
        surface.offer(f"the {family.type} {family.name}")
        for sample in family.samples:
            for label in sample.labels:
                surface.offer(f"the metric {sample.name} has the label {label}")
    namespace = os.environ["TICKWHEEL_NAMESPACE"]
    for endpoint in asyncio.run(_service(namespace))["endpoints"]:
        surface.offer(f"the subject {endpoint['subject'].removeprefix(namespace)}")


async def _service(namespace):
    async with await nats.connect(os.environ["TICKWHEEL_NATS_URL"]) as client:
        return json.loads((await client.request(f"$SRV.INFO.{namespace}", timeout=60)).data)
