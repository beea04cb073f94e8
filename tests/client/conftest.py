import asyncio
from collections.abc import AsyncIterator, Iterator

import pytest

from tickwheel import AsyncClient, Client


class Either:
    """Drives either client from a test's event loop, and reads iterators to their end."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        method = getattr(self.client, name)

        def blocking(*args, **kwargs):
            result = method(*args, **kwargs)
            return list(result) if isinstance(result, Iterator) else result

        async def call(*args, **kwargs):
            if isinstance(self.client, Client):
                return await asyncio.to_thread(blocking, *args, **kwargs)
            result = method(*args, **kwargs)
            return [x async for x in result] if isinstance(result, AsyncIterator) else await result

        return call


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request):
    made = []

    def make(*args, **options):
        made.append(Either(request.param(*args, **options)))
        return made[-1]

    yield make
    for client in made:
        await client.close()


@pytest.fixture
def client(tw, connect):
    return connect(tw.url, tw.key)
