"""Who may do what: keys, task lists, webhook addresses and quotas."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from ...config.settings import Network
from ...domain.callers import Call, Caller
from ...domain.jobs.definition import Definition
from ...domain.problems import Forbidden, Invalid, OverQuota, Unauthorized, Unavailable, quoted
from ...domain.webhook.addresses import refusal
from ...store import limits
from ...store.access import tenants
from ...store.batcher import Batcher
from ...store.database import Database
from ...store.jobs.stored import count_unfinished
from ...store.session import Session

QUOTA_TURNS = 4
TURN_WAIT_SECONDS = 10


class Allowances:
    """Holds each tenant to its request rate."""

    def __init__(self) -> None:
        self._left: dict[str, tuple[float, float]] = {}  # by tenant: requests left, and when

    def spend(self, caller: Caller) -> None:
        if rate := caller.max_request_rate:
            now = time.monotonic()
            left, then = self._left.get(caller.tenant, (rate, now))
            left = min(rate, left + (now - then) * rate)
            if left < 1:
                raise OverQuota(
                    f"the tenant may make {rate:,} requests a second: slow down",
                    code="rate_quota",
                    retry_after=math.ceil((1 - left) / rate),
                )
            self._left[caller.tenant] = (left - 1, now)


class Access:
    def __init__(self, db: Database, allowed_networks: Sequence[Network]) -> None:
        self._allowed_networks = allowed_networks
        # Keys are not cached, so a revoked one stops working at once, on every node.
        self._keys = Batcher("API keys", partial(tenants.authenticate, db))
        self._allowances = Allowances()
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(
            partial(asyncio.Semaphore, QUOTA_TURNS)
        )

    async def authenticate(self, key: str) -> Caller:
        caller = await self.identify(key)
        self._allowances.spend(caller)
        return caller

    async def identify(self, key: str) -> Caller:
        caller = await self._keys.submit(key)
        if caller is None:
            raise Unauthorized(
                "the API key is unknown or revoked: `tickwheel keys create` makes one"
            )
        return caller

    @asynccontextmanager
    async def quota_turn(self, caller: Caller) -> AsyncIterator[None]:
        """Around a transaction that may check a quota, and so wait for the tenant's row lock.

        Without turns, one tenant's requests could wait there with all of the pool's connections.
        """
        if caller.max_active_jobs is None:
            yield
            return
        turns = self._turns[caller.tenant]
        try:
            async with asyncio.timeout(TURN_WAIT_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise Unavailable("too many of the tenant's writes are waiting; try again") from None
        try:
            yield
        finally:
            turns.release()

    def check_job(self, caller: Caller, job: Definition) -> None:
        check_task_allowed(caller, job.task)
        if job.host:
            self.check_host(job.host)

    def check_host(self, host: str) -> None:
        if reason := refusal(host, self._allowed_networks):
            raise Invalid(f"`target`: {reason}", code="address_refused", field="target")


def writer(call: Call) -> Caller:
    if call.caller.read_only:
        raise Forbidden("this API key is read-only", code="read_only")
    return call.caller


def check_task_allowed(caller: Caller, task: str) -> None:
    if caller.tasks is not None and task not in caller.tasks:
        allowed = quoted(", ".join(caller.tasks), 300)
        raise Forbidden(
            f"the tenant may not run `{task}`, only {allowed}",
            code="task_not_allowed",
            field="type",
        )


async def check_limits_exist(session: Session, named: set[tuple[str, str | None]]) -> None:
    """Each is a tenant, and the `limitName` of one of its jobs."""
    if wanted := {limits.LimitKey(tenant, name) for tenant, name in named if name}:
        for _, name in sorted(wanted - await limits.existing_limits(session, wanted)):
            raise Invalid(
                f"`limitName`: there is no limit `{name}`; make it with PUT /v1/limits/{name}",
                code="unknown_limit",
                field="limitName",
                value=name,
            )


async def check_quotas(session: Session, additions: Sequence[tuple[Caller, int]]) -> None:
    """Before so many jobs are added for each caller."""
    added: Counter[tuple[str, int]] = Counter()
    for caller, count in additions:
        if caller.max_active_jobs is not None:
            added[caller.tenant, caller.max_active_jobs] += count
    for (tenant, quota), count in sorted((+added).items()):
        if await count_unfinished(session, tenant, quota) + count > quota:
            raise OverQuota(
                f"the tenant may have {quota:,} unfinished jobs: cancel some, or wait for them",
                code="job_quota",
            )
