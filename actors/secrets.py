"""The tenants' webhook secrets, as a node's executor sees them."""

import time
from contextlib import suppress
from functools import partial

from tickwheel.actors.batcher import Batcher
from tickwheel.domain.problems import Unavailable
from tickwheel.store.database import Database
from tickwheel.store.tenants import signing_secrets

# So long can it take for a rotation to show in signatures.
FRESH_FOR = 1.0


class Secrets:
    def __init__(self, db: Database) -> None:
        self._reads = Batcher(partial(signing_secrets, db), mailbox=1_000_000)
        self._known: dict[str, tuple[list[str], float]] = {}

    async def of(self, tenant: str) -> list[str]:
        if tenant not in self._known:
            self._known[tenant] = (await self._reads.submit(tenant), time.monotonic())
        secrets, read = self._known[tenant]
        if time.monotonic() - read > FRESH_FOR:
            with suppress(Unavailable):  # an attempt that was granted goes ahead in an outage
                secrets = await self._reads.submit(tenant)
            self._known[tenant] = (secrets, time.monotonic())
        return secrets
