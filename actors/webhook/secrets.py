"""The tenants' webhook secrets, as a node's executor sees them."""

import time
from contextlib import suppress
from functools import partial

from ...domain.problems import Unavailable
from ...store.access.tenants import signing_secrets
from ...store.batcher import Batcher
from ...store.database import Database

# So long can it take for a rotation to show in signatures.
FRESH_FOR = 1.0


class Secrets:
    def __init__(self, db: Database) -> None:
        self._reads = Batcher("signing secrets", partial(signing_secrets, db), mailbox=1_000_000)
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
