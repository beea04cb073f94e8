"""Runs rows one after another, shows progress, and saves each row after every run."""

import asyncio
import copy
import os
import platform
import signal
import subprocess
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import asyncpg
import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from loadtest.bench.firing import Overrun
from loadtest.bench.options import Options
from loadtest.bench.results import RowResult, save_result
from loadtest.bench.rows import ROWS, Row
from loadtest.bench.site import USUAL_MARGIN, Site, open_site
from loadtest.children import CHECKOUT, RunFailed
from tickwheel.cli.embedded.binaries import find_nats

RESULTS_FILE = "results.json"

_ATTEMPTS = 8
_FAILURES = (RunFailed, aiohttp.ClientError, asyncpg.PostgresError, psutil.Error, OSError)


async def run_rows(names: Sequence[str], directory: Path, options: Options) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    runs = {name: 1 if ROWS[name].once else options.runs for name in names}
    columns = [
        TextColumn("{task.description}"),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    ]
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with Progress(*columns, console=console, refresh_per_second=1, transient=True) as progress:
        total = sum(ROWS[name].seconds * count for name, count in runs.items())
        bar = progress.add_task("", total=total, status="")
        with open_site(
            directory, options, lambda text: progress.update(bar, status=text), console.print
        ) as site:
            machine, commit = _machine(site), _commit()
            for name, count in runs.items():
                row, now = ROWS[name], datetime.now(UTC).isoformat(timespec="seconds")
                result = RowResult(
                    row.title, options.scale, now, commit, machine, options.describe()
                )
                while result.runs < count and not result.failure:
                    turn, started = f"{name} {result.runs + 1}/{count}", time.monotonic()
                    progress.update(bar, description=turn)
                    await _run_once(site, row, result)
                    save_result(options.out / RESULTS_FILE, name, result)
                    progress.advance(bar, row.seconds)
                    outcome = f"FAILED: {result.failure}" if result.failure else "done"
                    console.print(f"{turn} after {time.monotonic() - started:.0f} s: {outcome}")


async def _run_once(site: Site, row: Row, result: RowResult) -> None:
    before = result.sheet
    result.runs += 1
    for _ in range(_ATTEMPTS):
        result.sheet, overrun = copy.deepcopy(before), False
        try:
            await row.run(site, result.sheet)
        except* Overrun:
            overrun = True
        except* _FAILURES as failures:
            result.failure = str(failures.exceptions[0]) or repr(failures.exceptions[0])
        if not overrun:
            break
        site.margin *= 1.5
        site.show("Jobs fell due before all was ready. Repeating the run with more time.")
    else:
        result.failure = "the jobs could not be created before they fell due"
    # A machine that was slow once is likely to be slow again, but each second is spent waiting.
    site.margin = (site.margin + USUAL_MARGIN) / 2


def _machine(site: Site) -> str:
    processor = platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        model = cpuinfo.read_text().partition("model name")[2].partition("\n")[0]
        processor = model.strip("\t: ") or processor
    postgres = (site.postgres.data / "PG_VERSION").read_text().strip()
    nats = _output(str(find_nats()), "--version").rpartition(" v")[2]
    return (
        f"{os.cpu_count()} cores ({processor}), {psutil.virtual_memory().total / 2**30:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}, Postgres {postgres}, NATS {nats}"
    )


def _commit() -> str:
    return _output("git", "describe", "--always", "--dirty")


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(
            command, cwd=CHECKOUT, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
