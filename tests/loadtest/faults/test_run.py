"""The fault run itself, on real processes."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec import json

from loadtest.faults.evidence import Evidence
from loadtest.faults.injector import KINDS, draw
from tests.support.processes import CHECKOUT

SHORT = (
    "kill-node-in-transaction",
    "kill-worker",
    "fail-over-postgres",
    "wipe-nats",
    "black-hole-node-postgres",
    "step-clock",
    "distant-postgres",
)


def test_a_seed_decides_the_faults_and_every_kind_comes():
    kinds = list(KINDS)
    assert draw(7, 100, kinds) == draw(7, 100, kinds) != draw(8, 100, kinds)
    assert {blow.kind for blow in draw(7, len(kinds), kinds)} == set(kinds)


@pytest.mark.timeout(420)
def test_a_short_run_breaks_no_rule_and_leaves_no_process(tmp_path):
    command = [sys.executable, "-m", "loadtest.faults", "--keep", "--scenario=storm", "--fires=600"]
    command += [f"--faults={len(SHORT)}", *(f"--kind={kind}" for kind in SHORT)]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, cwd=CHECKOUT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as run:
        try:
            output = run.communicate(timeout=360)[0].decode()
        finally:
            run.terminate()
    assert run.returncode == 0, output

    (file,) = tmp_path.glob("*/evidence.json")
    evidence = json.decode(file.read_bytes(), type=Evidence)
    assert {fault.kind for fault in evidence.faults} == set(SHORT)
    assert len({run.fire_id for run in evidence.runs}) > 300
    assert {order.limit for order in evidence.orders} == {None, *evidence.limits}
    assert evidence.holds
    assert any(order.after for order in evidence.orders)
    assert any(order.key for order in evidence.orders)
    assert any(order.priority for order in evidence.orders)
    assert not [process for process in psutil.process_iter() if belongs_to(process, tmp_path)]


def belongs_to(process, directory: Path):
    """The servers name the directory in their arguments, nodes and workers log to it."""
    try:
        names = [*process.cmdline(), str(Path(f"/proc/{process.pid}/fd/1").readlink())]
    except (psutil.Error, OSError):
        return False
    return any(str(directory) in name for name in names)
