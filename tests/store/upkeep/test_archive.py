import gzip
import json
import os
import sys

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.support.aging import add_history, days_ago, is_dropped
from tests.support.installation import eventually
from tickwheel.config.settings import load_settings
from tickwheel.domain.problems import Invalid
from tickwheel.gateway.service.run_views import run_view
from tickwheel.store.upkeep import archive
from tickwheel.store.upkeep.archive import Archive

DAY = days_ago(20)


def runs_in(contents):
    return [json.loads(line) for part in contents for line in gzip.decompress(part).splitlines()]


@pytest.fixture
def s3(monkeypatch):
    """A client of an S3 server on loopback, which the environment names too."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    yield boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
    server.stop()


async def test_a_day_is_archived_as_the_api_showed_it_and_then_dropped(idle, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "PART_BYTES", 300_000)
    await add_history(idle, DAY, 2500, result='{\r\n "big": 1234567890123456789, "text": "é\\n"\n}')
    await add_history(idle, days_ago(2))
    await idle.start_node(roles="gateway")
    shown = (await idle.all("/v1/runs"))[1:]
    await idle.start_node(roles="scheduler", archive_url=tmp_path.as_uri())
    await eventually(lambda: is_dropped(idle, DAY))

    parts = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert parts == [tmp_path / f"{idle.namespace}/{DAY}/runs-0000{n}.jsonl.gz" for n in (1, 2, 3)]
    archived = runs_in(part.read_bytes() for part in parts)
    assert archived == [{"tenant": "acme"} | run for run in reversed(shown)]
    assert archived[0]["result"] == {"big": 1234567890123456789, "text": "é\n"}


async def test_a_day_stays_until_its_folder_can_be_written(idle, tmp_path):
    folder = tmp_path / "not mounted"
    await add_history(idle, DAY, 3)
    janitor = (await idle.start_node(archive_url=folder)).subject.janitor
    assert "not mounted" in await eventually(lambda: janitor.failing.get("history"))
    assert len(await idle.all("/v1/runs")) == 3

    await idle.stop_nodes()
    folder.mkdir()
    await idle.start_node(archive_url=folder)
    await eventually(lambda: is_dropped(idle, DAY))
    assert len(runs_in(part.read_bytes() for part in folder.rglob("*.gz"))) == 3


async def test_a_day_stays_until_its_bucket_takes_it(idle, s3):
    url = f"s3://{idle.namespace}/old/runs/"
    await add_history(idle, DAY, 3)
    janitor = (await idle.start_node(archive_url=url)).subject.janitor
    assert "NoSuchBucket" in await eventually(lambda: janitor.failing.get("history"))
    assert len(await idle.all("/v1/runs")) == 3

    await idle.stop_nodes()
    s3.create_bucket(Bucket=idle.namespace)
    await idle.start_node(archive_url=url)
    await eventually(lambda: is_dropped(idle, DAY))
    key = f"old/runs/{idle.namespace}/{DAY}/runs-00001.jsonl.gz"
    assert len(runs_in([s3.get_object(Bucket=idle.namespace, Key=key)["Body"].read()])) == 3


@pytest.mark.parametrize(
    "url", ["gs://bucket", "s3://", "s3://key:hunter2@bucket", "s3://b?region=x", "file://dir/x"]
)
def test_an_address_that_cannot_work_is_refused_and_not_repeated(url):
    with pytest.raises(Invalid, match="TICKWHEEL_ARCHIVE_URL must be") as refusal:
        Archive(load_settings(archive_url=url), run_view)
    assert "hunter2" not in str(refusal.value)


def test_s3_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(Invalid, match=r"tickwheel\[s3\]"):
        Archive(load_settings(archive_url="s3://bucket"), run_view)
