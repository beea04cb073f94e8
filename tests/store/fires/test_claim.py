import asyncio
from datetime import UTC, datetime

import asyncpg

from tests.support.installation import eventually
from tickwheel.store.fires import claim as claims

LANES = ["acme t  ", "acme t   0 large "]


async def claim(tw):
    async with tw.db.session() as session:
        since = dict.fromkeys(LANES, datetime(2000, 1, 1, tzinfo=UTC))
        rows = await claims.claim(session, dict.fromkeys(LANES, 100), since)
    return [fire async for part in claims.describe(tw.db, rows) for fire in part.get("t", ())]


async def test_large_and_small_payloads_come_with_their_fires(tw):
    payloads = ["x" * (n % 2 * 9000) + str(n) for n in range(40)]
    jobs = await tw.create_many([{"type": "t", "payload": payload} for payload in payloads])

    assert {fire.job_id: bytes(fire.payload).decode() for fire in await claim(tw)} == {
        job["jobId"]: f'"{payload}"' for job, payload in zip(jobs, payloads, strict=True)
    }


async def test_a_claim_that_began_before_an_edit_does_not_carry_the_old_job(tw, monkeypatch):
    await tw.create(type="t", name="edited", payload="old")
    held_up = "(SELECT :lanes::text FROM pg_advisory_xact_lock_shared(7))"
    monkeypatch.setitem(claims.SQL, "claim", claims.SQL["claim"].filled(lanes=held_up))
    gate = await asyncpg.connect(tw.postgres_url)
    await gate.execute("SELECT pg_advisory_lock(7)")
    claiming = asyncio.create_task(claim(tw))
    await eventually(lambda: tw.sql("SELECT FROM pg_locks WHERE objid = 7 AND NOT granted"))

    await tw.patch("/v1/jobs/edited", {"payload": "new"})
    await gate.close()

    assert [bytes(fire.payload) for fire in await claiming + await claim(tw)] == [b'"new"']
