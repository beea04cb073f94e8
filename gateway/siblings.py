"""What the nodes of one `serve --processes` share: a port, and so the answer to `/metrics`.

Whichever process gets a scrape answers for all of them. Each has a loopback port of its own, on
which it sends its metrics to whoever connects.
"""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from .http.app import Metrics

LOOPBACK = "127.0.0.1"
PATIENCE = 3.0

_END = b"# EOF\n"


class Siblings:
    def __init__(self, shared: socket.socket, own: socket.socket, ports: Sequence[int]) -> None:
        self.shared = shared
        self._own = own
        self._ports = ports
        self._render: Metrics | None = None

    def for_all(self, render: Metrics) -> Metrics:
        """Takes what gives this process's metrics, and gives what answers a scrape."""
        self._render = render
        return self._gather

    async def serve(self) -> asyncio.Server:
        return await asyncio.start_server(self._answer, sock=self._own)

    async def _answer(self, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if self._render and (text := await self._render()) and not writer.is_closing():
                writer.write(text + _END)

    async def _gather(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(_Labelled(await asyncio.gather(*map(_ask, self._ports))))
        return generate_latest(registry)


async def _ask(port: int) -> str:
    """Empty unless the whole answer came."""
    with suppress(OSError):
        async with asyncio.timeout(PATIENCE):
            reader, writer = await asyncio.open_connection(LOOPBACK, port)
            with closing(writer):
                if (text := await reader.read()).endswith(_END):
                    return text.removesuffix(_END).decode()
    return ""


class _Labelled(Collector):
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("tickwheel_process_up", "Whether it answers", labels=["process"])
        merged: dict[str, Metric] = {}
        for number, text in enumerate(self._texts, start=1):
            up.add_metric([str(number)], bool(text))
            for family in text_string_to_metric_families(text):
                empty = Metric(family.name, family.documentation, family.type)
                merged.setdefault(family.name, empty).samples += [
                    sample._replace(labels=sample.labels | {"process": str(number)})
                    for sample in family.samples
                ]
        yield from (*merged.values(), up)
