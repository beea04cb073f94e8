"""A real installation for one test: nodes in this process, in a namespace of their own."""

import asyncio
import inspect
import os
import secrets
import time
from collections import namedtuple
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp
import asyncpg
import msgspec
import nats
from aiohttp import web

from tickwheel.actors.executor.executor import Executor
from tickwheel.actors.node import Node
from tickwheel.actors.supervisor import supervise
from tickwheel.bus.connection import Bus
from tickwheel.config.settings import load_settings
from tickwheel.domain.wire import Outcome
from tickwheel.store.access import tenants
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate

PATIENCE = 30
SUCCESS = Outcome("SUCCEEDED")
FAILURE = Outcome("FAILED", error="it broke", error_code="broken")
FINISHED = ("SUCCEEDED", "FAILED", "CANCELLED")

Reply = namedtuple("Reply", "status headers body json")
Request = namedtuple("Request", "method path headers body at")


async def eventually(probe, timeout=PATIENCE):
    """The first true value that `probe`, a plain or async function, gives."""
    deadline = time.monotonic() + timeout
    while True:
        value = probe()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        await asyncio.sleep(0.03)


class Api:
    """The HTTP API as one key's holder. `get` and its kin expect success and give the JSON."""

    def __init__(self, http, url, key):
        self.http, self.url, self.key = http, url, key

    async def request(self, method, path, json=None, *, data=None, headers=None, params=None):
        if json is not None:
            data = msgspec.json.encode(json)
        headers = {"Authorization": f"Bearer {self.key}"} | (headers or {})
        async with self.http.request(
            method, self.url + path, data=data, headers=headers, params=params
        ) as reply:
            body = await reply.read()
        parsed = msgspec.json.decode(body) if body and "json" in reply.content_type else None
        return Reply(reply.status, reply.headers, body, parsed)

    async def _ok(self, method, path, json=None, **options):
        reply = await self.request(method, path, json, **options)
        assert reply.status < 300, (reply.status, reply.body)
        return reply.json

    async def get(self, path, **params):
        return await self._ok("GET", path, params=params)

    async def post(self, path, json=None, **options):
        return await self._ok("POST", path, json, **options)

    async def put(self, path, json, **options):
        return await self._ok("PUT", path, json, **options)

    async def patch(self, path, json, **options):
        return await self._ok("PATCH", path, json, **options)

    async def delete(self, path, **params):
        return await self._ok("DELETE", path, params=params)

    async def all(self, path, **params):
        """The items of every page."""
        params, items = {"limit": 1000} | params, []
        while True:
            page = await self.get(path, **params)
            items += page["items"]
            if not page["nextCursor"]:
                return items
            params["cursor"] = page["nextCursor"]

    async def create(self, **job):
        return await self.post("/v1/jobs", job)

    async def create_many(self, jobs):
        created = []
        for start in range(0, len(jobs), 1000):
            created += await self._create_batch(jobs[start : start + 1000])
        return created

    async def _create_batch(self, jobs):
        """A node on a starved machine may answer 503, and a client then asks again."""
        key = {"Idempotency-Key": secrets.token_hex(8)}
        for _ in range(5):
            reply = await self.request("POST", "/v1/jobs/batch", {"jobs": jobs}, headers=key)
            if reply.status != 503:
                break
        assert reply.status == 201, reply.body
        return reply.json["items"]

    async def job(self, job):
        return await self.get(f"/v1/jobs/{job['jobId']}")

    async def runs(self, job):
        """Oldest first."""
        return (await self.all(f"/v1/jobs/{job['jobId']}/runs"))[::-1]

    async def until(self, job, **fields):
        """The job, once it has these values."""
        seen = {}

        async def matches():
            seen.update(await self.job(job))
            return all(seen[name] == value for name, value in fields.items())

        try:
            await eventually(matches)
        except AssertionError:
            raise AssertionError(f"wanted {fields}, and the job is {seen}") from None
        return seen

    async def finished(self, job):
        async def probe():
            current = await self.job(job)
            return current if current["status"] in FINISHED else None

        return await eventually(probe)


class Receiver:
    """Records webhooks. `respond(request)` may be replaced, to give a status or a web.Response."""

    def __init__(self):
        self.requests = []
        self.respond = lambda request: 200

    async def handle(self, incoming):
        body = await incoming.read()
        request = Request(incoming.method, incoming.path_qs, incoming.headers, body, time.time())
        self.requests.append(request)
        answer = self.respond(request)
        if inspect.isawaitable(answer):
            answer = await answer
        return web.Response(status=answer) if isinstance(answer, int) else answer

    async def received(self, count=1):
        await eventually(lambda: len(self.requests) >= count)
        return self.requests


class Running:
    """Actors that run in the background until `stop`, or until `kill` gives them no last word."""

    def __init__(self, run, subject):
        self.subject = subject
        self._stop = asyncio.Event()
        self.task = asyncio.create_task(run(self._stop))

    async def wait_for(self, event):
        await eventually(lambda: event.is_set() or self.task.done())
        if self.task.done():
            self.task.result()

    async def stop(self):
        self._stop.set()
        if not self.task.cancelled():
            await self.task

    async def kill(self):
        self.task.cancel()
        # A library can swallow a cancellation that races with a result, and a task group does
        # not send it twice.
        while (await asyncio.wait([self.task], timeout=3))[1]:
            for task in asyncio.all_tasks():
                if task.cancelling() and task is not asyncio.current_task():
                    print("cancelled again:", task)
                    task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task


class Installation(Api):
    """Also the API, as the tenant `acme` on the first node."""

    def __init__(self, postgres_url, nats_url):
        self.namespace = f"t{secrets.token_hex(5)}"
        self.postgres_url, self.nats_url = postgres_url, nats_url
        self.nodes, self._executors = [], []
        self._exits = AsyncExitStack()
        self._given = {
            "namespace": self.namespace,
            "database_url": postgres_url,
            "nats_url": nats_url,
            "allow_targets": "127.0.0.0/8",
            "drain_timeout": "1s",
        }

    def settings(self, **changes):
        return load_settings(**self._given | {"port": 0} | changes)

    def environment(self, **changes):
        """For `tickwheel` processes that are to join this installation."""
        ours = {f"TICKWHEEL_{k.upper()}": str(v) for k, v in (self._given | changes).items()}
        return os.environ | ours

    async def __aenter__(self):
        self.http = await self._exits.enter_async_context(aiohttp.ClientSession())
        self.db = await self._exits.enter_async_context(Database(self.settings()))
        await migrate(self.db)
        self.key = await tenants.create_key(self.db, "acme")
        self.secret = (await tenants.get_tenant(self.db, "acme")).webhook_secret
        return self

    async def __aexit__(self, *_):
        # Draining is slow, and has tests of its own.
        for running in self._executors + self.nodes:
            await running.kill()
        await self._exits.aclose()
        await self.sql(f'DROP SCHEMA "{self.namespace}" CASCADE')
        client = await nats.connect(self.nats_url)
        await client.request(f"$JS.API.STREAM.DELETE.{self.namespace}_fires", b"", timeout=10)
        await client.close()

    async def sql(self, statement, *values):
        connection = await asyncpg.connect(
            self.postgres_url, server_settings={"search_path": self.namespace}
        )
        try:
            return await connection.fetch(statement, *values)
        finally:
            await connection.close()

    async def start_node(self, **settings):
        """The API goes to this node from now on, if it is a gateway."""
        node = Node(self.settings(**settings))
        running = Running(node.run, node)
        self.nodes.append(running)
        await running.wait_for(node.ready)
        if "gateway" in settings.get("roles", "gateway"):
            self.url = node.url
        return running

    async def stop_nodes(self):
        await asyncio.gather(*(running.stop() for running in self.nodes))
        self.nodes.clear()

    async def tenant(self, name, **key_options):
        return Api(self.http, self.url, await tenants.create_key(self.db, name, **key_options))

    async def executor(self, handlers, *, concurrency=20, lease=5, drain_timeout=1, **settings):
        """A bare executor: each handler takes an Attempt and gives an Outcome."""
        name = f"executor-{secrets.token_hex(3)}"
        bus = Bus(self.settings(**settings), name)
        executor = Executor(
            bus,
            handlers,
            worker_id=name,
            concurrency=concurrency,
            lease=lease,
            drain_timeout=drain_timeout,
            isolate=True,
        )
        running = Running(lambda stop: supervise([[executor], [bus]], stop), name)
        self._executors.append(running)
        await running.wait_for(executor.ready)
        return running

    async def receiver(self):
        return await self._exits.enter_async_context(serve_receiver())


@asynccontextmanager
async def serve_receiver():
    receiver = Receiver()
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", receiver.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield receiver
    finally:
        await runner.cleanup()
