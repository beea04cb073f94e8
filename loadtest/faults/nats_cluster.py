"""Three NATS servers that replicate their streams."""

import asyncio
import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import aiohttp

from loadtest.faults.waiting import in_thread, until
from tickwheel.cli.embedded import NatsServer, free_port
from tickwheel.cli.embedded.ports import LOOPBACK

SIZE = 3


class NatsCluster:
    def __init__(self, directory: Path) -> None:
        route_ports = [free_port() for _ in range(SIZE)]
        self._monitor_ports = [free_port() for _ in range(SIZE)]
        routes = ", ".join(f'"nats://{LOOPBACK}:{port}"' for port in route_ports)
        self.servers = [
            NatsServer(
                directory / f"nats-{n}",
                config=f"""server_name: "nats-{n}"
http: "{LOOPBACK}:{self._monitor_ports[n]}"
cluster {{ name: "faults", listen: "{LOOPBACK}:{route_ports[n]}", routes: [{routes}] }}""",
            )
            for n in range(SIZE)
        ]
        for server in self.servers[1:]:
            (server.directory / "password").write_text(self.servers[0].password)

    async def __aenter__(self) -> Self:
        try:
            await self.start(self.servers)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in self.servers:
            await in_thread(server.stop)

    async def start(self, servers: Sequence[NatsServer]) -> None:
        for server in servers:
            await in_thread(server.start)

    async def kill(self, servers: Sequence[NatsServer], *, wipe: bool = False) -> None:
        for server in servers:
            os.kill(server.pid, signal.SIGKILL)
        for server in servers:
            await in_thread(server.stop)
            if wipe:
                await asyncio.to_thread(shutil.rmtree, server.directory / "jetstream")

    async def stream_leader(self) -> NatsServer:
        leaders: list[NatsServer] = []

        async def probe() -> bool:
            for server, port in zip(self.servers, self._monitor_ports, strict=True):
                async with http.get(f"http://{LOOPBACK}:{port}/jsz?streams=true") as reply:
                    report = await reply.json()
                for account in report.get("account_details", ()):
                    for stream in account.get("stream_detail", ()):
                        if stream.get("cluster", {}).get("leader") == server.directory.name:
                            leaders.append(server)
            return bool(leaders)

        async with aiohttp.ClientSession() as http:
            await until("the stream to have a leader", probe)
        return leaders[0]
