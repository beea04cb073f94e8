import pytest

from tickwheel import Client, Worker
from tickwheel.domain.problems import Invalid


async def test_a_worker_with_schedules_says_that_the_node_is_too_old(released, blank):
    await released.start_first_node(blank)
    client = Client(blank.url, blank.key)
    worker = Worker(blank.nats_url, name="shop", namespace=blank.namespace, client=client)
    worker.task("report", every="1h")(lambda: None)
    with pytest.raises(Invalid, match=r"release after 0\.1\.0"):
        async with worker:
            pass
    assert await blank.all("/v1/jobs") == []
