"""Where the time goes: in Python by py-spy, and in Postgres by pg_stat_statements."""

import asyncio
import re
import signal
import sys
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg

from loadtest.bench.site import Site

PY_SPY = Path(sys.executable).with_name("py-spy")

_TOP_FUNCTIONS = 25
_TOP_STATEMENTS = """
    SELECT total_exec_time, calls, rows, shared_blks_hit + shared_blks_read, wal_bytes / 1e6, query
    FROM pg_stat_statements ORDER BY total_exec_time DESC LIMIT 12
"""


@asynccontextmanager
async def top_statements(site: Site, work: str, sql: "asyncpg.Connection") -> AsyncIterator[None]:
    await sql.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
    await sql.execute("SELECT pg_stat_statements_reset()")
    yield
    lines = [f"\nStatements of {work}", "      ms   calls     rows     pages  WAL MB"]
    for ms, calls, rows, pages, wal, query in await sql.fetch(_TOP_STATEMENTS):
        text = " ".join(query.split())[:160]
        lines.append(f"{ms:8.0f} {calls:7} {rows:8} {pages:9} {wal:7.1f}  {text}")
    site.show("\n".join(lines))


@asynccontextmanager
async def profiled(site: Site, work: str, pids: Mapping[str, int]) -> AsyncIterator[None]:
    """Leaves folded stacks in the output directory, as flame graph viewers read them."""
    name = re.sub(r"\W+", "-", work.replace(",", "")).strip("-").lower()
    files = {part: site.options.out / f"{name}.{part}.folded" for part in pids}
    spies = {}
    try:
        for part, pid in pids.items():
            files[part].unlink(missing_ok=True)
            spies[part] = await asyncio.create_subprocess_exec(
                *(PY_SPY, "record", "--nonblocking", "--nolineno", "--format=raw", "--rate=150"),
                *(f"--pid={pid}", f"--output={files[part]}"),
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
            )
        yield
    finally:
        for spy in spies.values():
            with suppress(ProcessLookupError):
                spy.send_signal(signal.SIGINT)
        errors = {part: (await spy.communicate())[1] for part, spy in spies.items()}
    for part, file in files.items():
        if file.exists():
            site.show(f"\nOne of the {part} in {work} ({file})\n{top_functions(file.read_text())}")
        else:
            site.show(f"py-spy gave no profile of the {part}: {errors[part].decode().strip()}")


def top_functions(folded: str) -> str:
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        within.update(dict.fromkeys(frames, int(samples)))
    total = own.total()
    lines = [
        f"{samples / total:6.1%} {within[frame] / total:6.1%}  {frame}"
        for frame, samples in own.most_common(_TOP_FUNCTIONS)
    ]
    return "\n".join([f"   own  total  of {total} samples", *lines])
