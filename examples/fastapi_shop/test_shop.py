import pytest
from httpx import ASGITransport, AsyncClient
from shop.app import app, lifespan
from shop.database import Order, sessions
from shop.tasks import send_receipt, worker

from tickwheel.testing import fake


@pytest.fixture
async def jobs():
    async with lifespan(app), fake(worker) as jobs:
        yield jobs


@pytest.fixture
async def shop(jobs):
    async with AsyncClient(transport=ASGITransport(app), base_url="http://shop") as shop:
        yield shop


async def order(shop, cents=1900):
    answer = await shop.post("/orders", json={"email": "ada@example.com", "cents": cents})
    return answer.json()["order"]


async def test_an_order_gets_a_receipt(shop, jobs):
    await order(shop)
    runs = await jobs.arun_due()
    assert [(run.type, run.result) for run in runs] == [("send_receipt", "ada@example.com")]


async def test_a_rollback_takes_the_job_along(jobs):
    async with sessions() as session:
        await send_receipt.aenqueue(1, tx=session)
        await session.rollback()
    assert jobs.created == []


async def test_an_order_can_be_paid_for_half_an_hour(shop, jobs):
    early, late = await order(shop), await order(shop)
    await jobs.aadvance("29m")
    assert (await shop.post(f"/orders/{early}/pay")).status_code == 204
    await jobs.aadvance("2m")
    assert (await shop.post(f"/orders/{late}/pay")).status_code == 409


async def test_the_takings_are_those_of_paid_orders(shop):
    await order(shop, 500)
    await shop.post(f"/orders/{await order(shop, 1900)}/pay")
    async with sessions() as session:
        day = (await session.get(Order, 2)).paid_on
    assert (await shop.get(f"/takings/{day}")).json() == {"orders": 1, "cents": 1900}


async def test_they_are_added_up_every_night(jobs):
    assert [run.type for run in await jobs.aadvance("1w")] == ["add_up"] * 7
