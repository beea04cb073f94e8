import asyncio
import json
import shutil

import pytest

from tests.release.answers import differences
from tests.release.copies import printed
from tests.support.installation import Api
from tests.support.processes import stop_orphans


@pytest.fixture
def data(tmp_path):
    data = tmp_path / "dev"
    data.mkdir()
    yield data
    stop_orphans(data)
    shutil.rmtree(data)


async def start_dev(copy, data):
    dev = copy.start("dev", "--port", "0", "--data-dir", data)
    await printed(dev, "Tickwheel is ready")
    return dev, json.loads((data / "connection.json").read_text())


async def test_a_released_data_directory_opens(data, released, today, idle, receiver):
    dev, then = await start_dev(released, data)
    api = Api(idle.http, then["url"], then["apiKey"])
    done = await api.until(await api.create(target=receiver.url), status="SUCCEEDED")
    waiting = await api.create(target=receiver.url, name="waiting", paused=True)
    assert await asyncio.to_thread(dev.stop) == 0

    dev, now = await start_dev(today, data)
    assert (now["apiKey"], now["webhookSecret"]) == (then["apiKey"], then["webhookSecret"])
    api.url = now["url"]
    assert differences([waiting, done], await api.all("/v1/jobs")) == []
    # Given no address, the released command finds today's dev.
    await released.commands("jobs resume waiting", env={"TICKWHEEL_DATA_DIR": str(data)})
    await api.until(waiting, status="SUCCEEDED")
    assert await asyncio.to_thread(dev.stop) == 0
