"""A client that openapi-typescript generates with its defaults compiles, and works on a node."""

import asyncio
import json
import shutil
import subprocess

import pytest

from tests.support.typescript import PROJECT, node_modules


@pytest.mark.timeout(900)
async def test_a_generated_client_compiles_and_runs(idle, tmp_path):
    async def run(*command):
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=tmp_path, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    modules = node_modules()
    await idle.start_node(roles="gateway")
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "node.ts").write_text(f'export const baseUrl = "{idle.url}", key = "{idle.key}";')

    await run(modules / ".bin/openapi-typescript", f"{idle.url}/openapi.json", "-o", "api.ts")
    options = "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"
    await run(modules / ".bin/tsc", *options, "program.ts")
    assert json.loads(await run("node", "program.js")) == {
        "schedule": {"delay": "5m"},
        "backoff": {"initial": "5s", "factor": 3, "max": "2h"},
        "always": [3, [], False],
        "perKey": 2,
        "counts": [5, 0, 2],
        "refused": ["type"],
    }
