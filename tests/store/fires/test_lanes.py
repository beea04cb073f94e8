from datetime import UTC, datetime

import pytest

from tickwheel.domain.ids import BUCKETS
from tickwheel.store.fires.lanes import Place, sweep


@pytest.mark.parametrize(("buckets", "fires"), [(range(BUCKETS), [1]), (range(0), [])])
async def test_a_sweep_finds_nothing_once_the_buckets_are_lost(tw, buckets, fires):
    await tw.create(type="t")
    until = datetime(2200, 1, 1, tzinfo=UTC)

    async with tw.db.session() as session:
        found, place = await sweep(session, "pending", buckets, Place(), until, 10)

    assert ([swept.fires for swept in found], place) == (fires, None)
