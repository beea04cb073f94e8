"""The proxy, as a distant link."""

import asyncio

from loadtest.faults.link import Link


async def test_bytes_and_the_end_keep_their_order_when_a_delay_stops():
    received = asyncio.get_running_loop().create_future()

    async def read(reader, writer):
        received.set_result(await reader.read())
        writer.close()

    async with await asyncio.start_server(read, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with Link(lambda: port) as link:
            _, writer = await asyncio.open_connection("127.0.0.1", link.port)
            for n in range(20):
                link.delay = 0.05 if n < 10 else 0
                writer.write(bytes([n]))
                await asyncio.sleep(0.001)
            writer.close()
            assert await received == bytes(range(20))
