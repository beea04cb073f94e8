"""The benchmark's command line."""

import asyncio
import dataclasses
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import uvloop

from loadtest.bench import report
from loadtest.bench.options import Options
from loadtest.bench.profiling import PY_SPY
from loadtest.bench.results import Results, read_results
from loadtest.bench.rows import ROWS
from loadtest.bench.rows.burst import PEERS as BURST_PEERS
from loadtest.bench.rows.default import CELERY
from loadtest.bench.runner import RESULTS_FILE, run_rows
from loadtest.children import RunFailed
from tickwheel.cli.embedded import ServerProblem
from tickwheel.config.settings import Settings

_INSTALL = "install the group with `uv pip install -c constraints.txt --group bench`"
_DIRECTORY = click.Path(file_okay=False, resolve_path=True, path_type=Path)
# The benchmark sets these itself, or depends on their defaults.
_FIXED = {
    "namespace",
    "database_url",
    "nats_url",
    "host",
    "port",
    "processes",
    "roles",
    "log_level",
    "log_format",
}
PEERS = (*BURST_PEERS, CELERY)
_ROW_LINES = "\n".join(f"{name:15}{row.seconds:5} s  {row.title}" for name, row in ROWS.items())
_HELP = f"""Measure Tickwheel on this machine, with private Postgres and NATS servers.

Runs each ROW, or without any all but `backup` and `soak`. A run takes about this long on two idle
cores:

\b
{_ROW_LINES}

`backup` and `soak` run once whatever --runs says. Stored jobs are built at first need, which adds
about a minute each for `steady` and `idle` together; for `overdue`, `fair-overdue`,
`fair-no-worker`, `reads` and `urgent` together; and for `idle-keys`; and 120 s more for `growth`.
With --keep they last until the schema changes.

The exit status is 1 if a row failed, as it does for a missing fire. A missed target is only shown.
"""


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise click.BadParameter("write it as NAME=VALUE")
    return {name.strip().lower().replace("-", "_"): value.strip() for name, _, value in pairs}


def _peers(given: str | None) -> tuple[str, ...]:
    installed = tuple(peer for peer in PEERS if find_spec(peer))
    if given is None:
        return installed
    peers = tuple(peer for peer in given.lower().replace(",", " ").split() if peer != "none")
    for peer in peers:
        if peer not in installed:
            advice = _INSTALL if peer in PEERS else f"choose from {', '.join(PEERS)}, none"
            raise click.UsageError(f"there is no peer `{peer}` here: {advice}")
    return peers


@click.command(help=_HELP, context_settings={"show_default": True, "max_content_width": 100})
@click.argument("rows", metavar="[ROW]...", nargs=-1, type=click.Choice(ROWS, case_sensitive=False))
@click.option("--runs", type=click.IntRange(1), default=3, help="Runs of each row.")
@click.option(
    "--scale",
    type=click.FloatRange(0, 10, min_open=True),
    default=1.0,
    help="Multiplies counts and durations.",
)
@click.option("--keep", type=_DIRECTORY, help="Work here, and keep stored jobs and the last logs.")
@click.option("--out", type=_DIRECTORY, default="bench-results", help="Where results are merged.")
@click.option("--peers", help=f"Some of {','.join(PEERS)}, or none.  [default: those installed]")
@click.option("--workers", type=click.IntRange(1, 64), default=2, help="Worker processes.")
@click.option("--concurrency", type=click.IntRange(1, 100_000), default=500, help="Of each worker.")
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="A setting of the nodes and workers.",
)
@click.option(
    "--postgres",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="A setting of Postgres.",
)
@click.option("--profile", is_flag=True, help="Profile a node and a worker with py-spy.")
@click.option("--statements", is_flag=True, help="Show the statements that took the most time.")
@click.option("--report", "only_report", is_flag=True, help="Run nothing; show the saved results.")
@click.option("--markdown", is_flag=True, help="Print the tables as Markdown.")
def main(
    rows: tuple[str, ...],
    keep: Path | None,
    peers: str | None,
    only_report: bool,
    markdown: bool,
    **given: Any,
) -> None:
    options = Options(peers=_peers(peers), **given)
    _check(options)
    names = [name for name in ROWS if name in rows or not (rows or ROWS[name].once)]
    file = options.out / RESULTS_FILE
    try:
        read_results(file)  # a damaged file is reported before any time is spent
        if not only_report:
            options.out.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                directory = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
                uvloop.run(run_rows(names, directory, options))
        saved = read_results(file)
    except (RunFailed, ServerProblem, OSError) as problem:
        raise click.ClickException(str(problem)) from None
    except asyncio.CancelledError:
        raise click.Abort from None
    results = {name: saved[name] for name in ROWS if name in saved}
    shown = {name: r for name, r in results.items() if name in names or (only_report and not rows)}
    if not shown:
        raise click.ClickException(f"{file} has no results to show: run some rows first")
    if markdown:
        click.echo(report.markdown(shown), nl=False)
    else:
        report.show(shown)
    _write_files(results, options.out)
    sys.exit(any(result.failure for result in shown.values()))


def _check(options: Options) -> None:
    known = {setting.name for setting in dataclasses.fields(Settings)} - _FIXED
    if unknown := options.settings.keys() - known:
        raise click.UsageError(f"--set takes {', '.join(sorted(known))}; not `{min(unknown)}`")
    if options.profile and not PY_SPY.exists():
        raise click.UsageError(f"--profile needs py-spy: {_INSTALL}")


def _write_files(results: Results, out: Path) -> None:
    (out / "results.md").write_text(report.markdown(results))
    if any(result.sheet.curves for result in results.values()):
        if find_spec("matplotlib"):
            from loadtest.bench.plot import draw

            draw(results, out / "lateness.svg")
        else:
            click.echo(f"The plot needs matplotlib: {_INSTALL}, then give --report.", err=True)
    click.echo(f"The results of all rows are in {out}.", err=True)


if __name__ == "__main__":
    main()
