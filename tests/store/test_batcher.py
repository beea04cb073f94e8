import asyncio

import pytest

from tickwheel.domain.problems import Unavailable
from tickwheel.store.batcher import Batcher


def inverting(batches, **options):
    async def apply(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    return Batcher("items", apply, **options)


async def test_what_waits_together_is_applied_together_in_bounded_batches():
    batches = []
    batcher = inverting(batches, batch=3)

    answers = await asyncio.gather(*(batcher.submit(n) for n in (1, 2, 4, 5)), batcher.submit(8, 9))

    assert (answers, batches) == ([1, 0.5, 0.25, 0.2, 0.125], [[1, 2, 4], [5], [8]])


async def test_a_bad_item_fails_alone():
    batcher = inverting([])

    one, bad, two = await asyncio.gather(*map(batcher.submit, (1, 0, 2)), return_exceptions=True)

    assert (one, type(bad), two) == (1, ZeroDivisionError, 0.5)


async def test_a_full_mailbox_refuses_at_once():
    batcher = inverting([], mailbox=2)
    waiting = [batcher.submit(1), batcher.submit(2)]

    with pytest.raises(Unavailable):
        batcher.submit(4)

    assert await asyncio.gather(*waiting) == [1, 0.5]


async def test_an_outage_is_met_once_and_not_by_each_batch_in_turn():
    tries = []

    async def away(items):
        tries.append(items)
        raise Unavailable("away")

    batcher = Batcher("items", away, batch=1)

    errors = await asyncio.gather(*map(batcher.submit, "abc"), return_exceptions=True)

    assert ([type(error) for error in errors], tries) == ([Unavailable] * 3, [["a"]])
