import logging
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import func, select, update

from tickwheel import Context, Fail, Worker

from .database import Order, engine, sessions

log = logging.getLogger(__name__)

worker = Worker(name="shop", outbox=engine)
worker.on_shutdown(engine.dispose)


@dataclass
class Takings:
    orders: int
    cents: int


@worker.task(max_retries=5, timeout="30s", priority=10)
async def send_receipt(order_id: int) -> str:
    async with sessions() as session:
        order = await session.get(Order, order_id)
    if order is None:
        raise Fail(f"order {order_id} was deleted")
    log.info("Receipt for order %d", order.id)  # in place of a mail
    return order.email


@worker.task
async def expire_unpaid(order_id: int) -> None:
    async with sessions.begin() as session:
        still_open = update(Order).filter_by(id=order_id, status="open")
        await session.execute(still_open.values(status="expired"))


@worker.task(cron="0 0 * * *", timezone="UTC")
async def add_up(day: date | None, ctx: Context) -> Takings:
    # By the fire's own time, so that a late or repeated run adds up the same day.
    day = day or ctx.scheduled_for.date() - timedelta(days=1)
    async with sessions() as session:
        sums = select(func.count(), func.sum(Order.cents)).where(Order.paid_on == day)
        orders, cents = (await session.execute(sums)).one()
    return Takings(orders, cents or 0)
