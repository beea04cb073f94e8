"""The view `leases` shows every lease, wherever its marks are."""

from datetime import UTC, datetime

import asyncpg
import pytest

from tests.support.installation import eventually
from tickwheel.store.fires.claim import claim
from tickwheel.store.session import Session
from tickwheel.store.upkeep.lease_marks import STEP, move_marks, next_mark

LANE = "acme t  "


@pytest.fixture
async def gateway(idle):
    await idle.start_node(roles="gateway")
    await idle.create_many([{"type": "t"}] * 3)
    return idle


async def claim_one(session):
    (claimed,) = await claim(session, {LANE: 1}, {LANE: datetime(2000, 1, 1, tzinfo=UTC)})
    await session.execute(f"SELECT setval('fences', {claimed.fence + STEP})")
    return claimed.fence


async def leases(tw):
    return sorted(fence for (fence,) in await tw.sql("SELECT fence FROM leases"))


async def test_the_marks_keep_old_leases_and_wait_for_a_claim_that_has_not_committed(gateway):
    tw = gateway
    slow = await asyncpg.connect(tw.postgres_url, server_settings={"search_path": tw.namespace})
    async with tw.db.session(60) as session:
        fences = [await claim_one(session)]
        async with slow.transaction():
            fences.append(await claim_one(Session(slow)))
            mark = await next_mark(session)
            assert not await move_marks(session, mark)
        await eventually(lambda: move_marks(session, mark))
        fences.append(await claim_one(session))
    await slow.close()

    assert await tw.sql("SELECT floor, older FROM lease_marks") == [(mark.fence, fences[:2])]
    assert await leases(tw) == fences


async def test_a_sequence_that_was_set_back_clears_the_marks(gateway):
    await gateway.sql("UPDATE lease_marks SET floor = 1000000")
    async with gateway.db.session() as session:
        fence = await claim_one(session)
        assert await next_mark(session) is None

    assert await leases(gateway) == [fence]
