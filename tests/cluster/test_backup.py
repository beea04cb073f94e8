"""The manual's commands for backup and restore."""

import asyncio
import os
import re
import subprocess

import asyncpg

from tests.support.processes import CHECKOUT
from tickwheel.cli.embedded.binaries import find_postgres

MANUAL = (CHECKOUT / "docs/operations.md").read_text()


async def test_a_restored_installation_goes_on_from_the_backup(tw, receiver, tmp_path):
    new_url = f"{tw.postgres_url.rpartition('/')[0]}/{tw.namespace}"
    env = tw.environment() | {"NEW_DATABASE_URL": new_url}
    env["PATH"] = f"{find_postgres()}{os.pathsep}{env['PATH']}"

    async def follow_manual(program):
        (line,) = re.findall(rf"^\$ ({program} .*)", MANUAL, re.M)
        command = ["sh", "-c", line.replace("tickwheel", tw.namespace)]
        await asyncio.to_thread(subprocess.run, command, env=env, cwd=tmp_path, check=True)

    done = await tw.finished(await tw.create(target=receiver.url))
    waiting = await tw.create(target=receiver.url, paused=True)
    await follow_manual("pg_dump")
    await tw.create(type="mail")
    await tw.post(f"/v1/jobs/{waiting['jobId']}/resume")
    await tw.finished(waiting)
    await tw.stop_nodes()

    await tw.sql(f"CREATE DATABASE {tw.namespace}")
    await follow_manual("pg_restore")
    sequences = "SELECT last_value FROM pg_sequences WHERE schemaname = $1 ORDER BY sequencename"
    await follow_manual("psql .* -Atc")  # as after a move by logical replication
    copy = await asyncpg.connect(new_url)
    assert await copy.fetch(sequences, tw.namespace) == await tw.sql(sequences, tw.namespace)
    await copy.close()
    await follow_manual(r"psql \S+ -c")
    await tw.start_node(database_url=new_url)
    assert [job["status"] for job in await tw.all("/v1/jobs")] == ["PAUSED", "SUCCEEDED"]
    assert await tw.runs(done) == [done["lastRun"]]
    await tw.post(f"/v1/jobs/{waiting['jobId']}/resume")
    await tw.until(waiting, status="SUCCEEDED")
    _, first, again = (request.headers for request in receiver.requests)
    assert again["webhook-id"] == first["webhook-id"]
    assert int(again["Tickwheel-Fence"]) > int(first["Tickwheel-Fence"])
