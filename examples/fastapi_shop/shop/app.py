from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field
from sqlalchemy import update

from .database import Order, create_tables, engine, sessions
from .tasks import Takings, add_up, expire_unpaid, send_receipt


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await create_tables()
    yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


class NewOrder(BaseModel):
    email: str
    cents: int = Field(ge=1, le=1_000_000)


@app.post("/orders", status_code=201)
async def place_order(new: NewOrder) -> dict[str, int]:
    order = Order(email=new.email, cents=new.cents)
    async with sessions.begin() as session:  # the order and its two jobs, or none of them
        session.add(order)
        await session.flush()
        await send_receipt.aenqueue(order.id, tx=session)
        await expire_unpaid.aenqueue(order.id, delay="30m", tx=session)
    return {"order": order.id}


@app.post("/orders/{order_id}/pay", status_code=204)
async def pay(order_id: int) -> None:
    still_open = update(Order).filter_by(id=order_id, status="open").returning(Order.id)
    today = datetime.now(UTC).date()
    async with sessions.begin() as session:
        if await session.scalar(still_open.values(status="paid", paid_on=today)) is None:
            raise HTTPException(409, "this order is not open")


@app.get("/takings/{day}")
async def takings(day: date) -> Takings:
    handle = await add_up.aenqueue(day, deadline="30s")
    try:
        return await handle.aresult(timeout=30)
    except TimeoutError:
        raise HTTPException(503, "no worker has answered") from None
