"""Which ledger an executor asks, and whose answer it takes. The ledgers here are stand-ins."""

import asyncio
from collections import Counter
from datetime import UTC, datetime

import pytest
from msgspec import json

from tests.support.installation import Running, eventually
from tickwheel.actors.executor import ledger_client
from tickwheel.actors.executor.ledger_client import LedgerClient
from tickwheel.bus.connection import Bus
from tickwheel.domain.wire import Hello, Renew, Verdicts, Welcome


class Ledgers:
    """Two nodes. `answer(n)` gives the body for the n-th renewal that either of them gets."""

    def __init__(self, bus):
        self.bus, self.asked, self.tasks = bus, [], []
        self.client = LedgerClient(bus, "worker")

    async def on_request(self, message):
        *_, node, operation = message.subject.split(".")
        if operation == "hello":
            await self.bus.publish(message.reply, json.encode(Welcome(["a", "b"])))
        else:
            self.asked.append(node)
            self.tasks.append(asyncio.create_task(self.reply(message, len(self.asked))))

    async def reply(self, message, n):
        await self.bus.publish(message.reply, await self.answer(n))

    async def renew(self, **options):
        """The number of the request whose answer was taken."""
        return (await self.client.insist("renew", Renew([]), **options)).again[0]


def verdict(n):
    return json.encode(Verdicts(datetime.now(UTC), again=[n]))


@pytest.fixture
async def ledgers(idle, monkeypatch):
    monkeypatch.setattr(ledger_client, "TIMEOUT", 60)
    monkeypatch.setattr(ledger_client, "SHUN_FOR", 60)
    bus = Bus(idle.settings(), "test")
    running, ledgers = Running(bus.run, bus), Ledgers(bus)
    await bus.subscribe(bus.subjects.ledger("*", "*"), ledgers.on_request)
    await eventually(lambda: bus.is_up)
    await ledgers.client.hello(Hello("worker", ["task"], 1))
    yield ledgers
    for task in ledgers.tasks:
        task.cancel()
    await running.stop()


async def test_a_silent_node_is_passed_over_and_left_alone(ledgers):
    async def answer(n):
        if ledgers.asked[n - 1] == ledgers.asked[0]:
            await asyncio.Event().wait()
        return verdict(n)

    ledgers.answer = answer
    for _ in range(20):
        await ledgers.renew()
    assert Counter(ledgers.asked)[ledgers.asked[0]] < 5


async def test_a_slow_answer_counts_though_another_node_has_been_asked(ledgers):
    async def answer(n):
        await (eventually(lambda: len(ledgers.asked) > 1) if n == 1 else asyncio.Event().wait())
        return verdict(n)

    ledgers.answer = answer
    assert await ledgers.renew() == 1


async def test_an_answer_that_is_too_old_does_not_count(ledgers):
    async def answer(n):
        await asyncio.sleep(1.2 if n == 1 else 0)
        return verdict(n)

    ledgers.answer = answer
    assert await ledgers.renew(fresh_for=1) > 1


async def test_an_outage_of_postgres_sends_nothing_to_the_queue_group(ledgers):
    async def answer(n):
        return verdict(n) if n > 4 else b""

    ledgers.answer = answer
    await ledgers.renew()
    assert set(ledgers.asked) == {"a", "b"}
