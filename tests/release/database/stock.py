"""Has a release fill its database with all that it can store, through its API and its worker."""

import asyncio

import msgspec
from aiohttp import web

from tests.release.copies import kill, settings_of
from tests.support.installation import eventually
from tests.support.tasks import QUICK, runs_reach

# Decoding and encoding it again would change it.
PAYLOAD = '{"price": 1.10,  "big": 12345678901234567890123, "text": "é\\u0000"}'.encode()
LEAP_DAYS = {"cron": "0 2 29 2 *", "timezone": "America/New_York"}
A_LEAP_YEAR = {"startTime": "2020-01-01T00:00:00Z", "endTime": "2021-01-01T00:00:00Z"}
EACH_SECOND = {"every": "1s"}
# Tasks that still run when the worker is killed. They take all its slots.
RUNNING = ("running", "changed", "dropped", "aborted", "queued")


async def respond(request):
    """How the webhooks' target answers meanwhile."""
    if request.path == "/hang":
        await asyncio.Future()
    if request.path.startswith("/busy"):
        return web.Response(status=503, headers={"Retry-After": "3600"})
    return 410 if request.path == "/gone" else 200


class Stock:
    """`jobs` are by name. `answers` are requests with an idempotency key, and their replies."""

    def __init__(self, api, target):
        self.api, self.target = api, target
        self.jobs, self.answers = {}, []

    async def fill(self, released):
        """Needs a gateway. It leaves no scheduler and no worker, and neither had a last word."""
        env = settings_of(self.api) | {"TICKWHEEL_WORKER_LEASE": "7s"}
        node = await released.start_node(env, roles="scheduler,webhooks")
        worker = await released.start_worker(env, "--concurrency", str(len(RUNNING)))
        await self.api.put("/v1/limits/mail", {"concurrency": 3, "rate": 500, "per": "1m"})
        await self._finished_jobs()
        await self._alert()
        await self._waiting_jobs()
        await self._recurring_jobs()
        await self._leased_fires()
        kill(worker)
        await self.api.until(self.jobs["claimed"], status="CLAIMED")
        kill(node)
        await self._last_requests()

    async def _add(self, name, task=None, **fields):
        self.jobs[name] = await self.api.create(name=name, type=task, **fields)
        return self.jobs[name]

    async def _keyed(self, path, body=None):
        headers = {"Idempotency-Key": f"key-{len(self.answers)}"}
        reply = await self.api.request("POST", path, body, headers=headers)
        assert reply.status < 300, reply.body
        self.answers.append((path, body, headers, reply))

    async def _finished_jobs(self):
        ending = [
            await self._add("immediate", "echo", payload=msgspec.Raw(PAYLOAD)),
            await self._add("long-result", "echo", payload="x" * 20_000),
            await self._add("retried", "stumble", backoff=QUICK),
            await self._add("out-of-retries", "stumble", maxRetries=0),
            await self._add("gave-up", "give_up"),
            await self._add("to-replay", "give_up"),
            await self._add("timed-out", "hold", timeout="100ms", maxRetries=0),
            await self._add("gone", target=f"{self.target}/gone"),
            await self._add("past-deadline", "unoffered", deadline="1s"),
            await self._add("counted-out", "echo", schedule=EACH_SECOND | {"count": 1}),
        ]
        await self._add("cancelled", "unoffered")
        await self.api.delete("/v1/jobs/cancelled")
        for job in ending:
            await self.api.finished(job)

    async def _alert(self):
        """Its first message awaits a retry, and the second failure the end of the cooldown."""
        alert = {"target": f"{self.target}/busy/alert", "labels": {"watched": "yes"}}
        await self.api.put("/v1/alerts/chat", alert | {"cooldown": "1h", "lateAfter": "10m"})
        await self._add("first-alarm", "give_up", labels=alert["labels"])
        (message,) = await eventually(
            lambda: self.api.all("/v1/jobs", label="tickwheel.alert:chat")
        )
        await self.api.until(message, waitingFor="retry")
        await self.api.finished(await self._add("second-alarm", "give_up", labels=alert["labels"]))

    async def _waiting_jobs(self):
        await self._add("run-at", "echo", schedule={"runAt": "2099-01-01T09:00:00+02:00"})
        await self._add("no-worker", "unoffered", deadline="2h", limitName="mail")
        await self._add("paused", "echo", paused=True, payload=msgspec.Raw(PAYLOAD))
        await self.api.until(await self._add("retrying", "postpone"), waitingFor="retry")
        every_field = {
            "name": "delayed",
            "target": f"{self.target}/delayed?a=b",
            "method": "PUT",
            "headers": {"X-Token": "secret"},
            "payload": msgspec.Raw(PAYLOAD),
            "schedule": {"delay": "1h"},
            "labels": {"team": "billing", "where": "Zürich: old town"},
            "maxRetries": 3,
            "backoff": {"initial": "2s", "factor": 1.5, "max": "10m"},
            "timeout": "45s",
            "overlap": "skip",
            "catchUp": "none",
            "deadline": "3h",
            "limitName": "mail",
            "paused": False,
        }
        await self._keyed("/v1/jobs", every_field)
        await self._keyed("/v1/jobs", {"taskId": "unoffered"})
        aliased = {"parameters": [1], "schedule": {"type": "cron", "expression": "0 0 29 2 *"}}
        batch = [{"taskId": "echo"} | aliased, {"type": "echo", "schedule": {"delay": 3600}}]
        await self._keyed("/v1/jobs/batch", {"jobs": batch})

    async def _recurring_jobs(self):
        await self._add("rare", "echo", schedule=LEAP_DAYS | {"jitter": "10m"})
        await self._add("paused-rare", "echo", schedule=LEAP_DAYS)
        await self.api.post("/v1/jobs/paused-rare/pause")
        await self._add("paused-often", "echo", schedule=EACH_SECOND, paused=True)
        bounds = {"startAt": "2020-01-01T00:00:00Z", "endAt": "2099-01-01T00:00:00Z"}
        cron = {"cron": "* * * * * *", "timezone": "Europe/Berlin"}
        bounded = EACH_SECOND | bounds | {"count": 100_000, "jitter": "500ms"}
        ticking = [
            await self._add("cron", "echo", schedule=cron, overlap="allow", catchUp="latest"),
            await self._add("bounded", "echo", schedule=bounded, overlap="queue", catchUp="all"),
            await self._add("skipping", "echo", schedule=cron, overlap="skip", catchUp="none"),
            await self._add("polling", target=self.target, method="GET", schedule=EACH_SECOND),
        ]
        for job in ticking:
            await runs_reach(self.api, job, 1, status="SUCCEEDED")

    async def _leased_fires(self):
        running = [await self._add(name, "hold", overlap="queue") for name in RUNNING]
        running.append(await self._add("calling", target=f"{self.target}/hang", timeout="5m"))
        for job in running:
            await self.api.until(job, status="RUNNING")
        await self.api.until(await self._add("claimed", "describe.run"), status="CLAIMED")

    async def _last_requests(self):
        """With no scheduler and no worker, what these leave behind stays."""
        await self.api.patch("/v1/jobs/changed", {"payload": "new"})
        await self.api.delete("/v1/jobs/dropped")
        await self.api.delete("/v1/jobs/aborted", abort="true")
        await self.api.post("/v1/jobs/queued/trigger")
        await self.api.post("/v1/jobs/paused-rare/trigger")
        await self.api.post("/v1/jobs/paused-rare/backfill", A_LEAP_YEAR)
        await self._keyed("/v1/jobs/rare/trigger")
        await self._keyed("/v1/jobs/rare/backfill", A_LEAP_YEAR | {"force": True})
        chosen = {"jobId": self.jobs["to-replay"]["jobId"]}
        await self._keyed("/v1/dead-letters/replay", {"filter": chosen, "rate": 5})
        await self._keyed("/v1/dead-letters/replay", {"all": True, "dryRun": True})
