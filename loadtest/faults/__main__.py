"""`python -m loadtest.faults`"""

import asyncio
import gc
import shutil
import signal
import tempfile
import time
from pathlib import Path

import click
import uvloop
from msgspec import json
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from loadtest.children import RunFailed
from loadtest.faults.evidence import Evidence
from loadtest.faults.figures import figures
from loadtest.faults.injector import KINDS
from loadtest.faults.rules import check
from loadtest.faults.run import SCENARIOS, FaultRun, Script
from tickwheel.cli.embedded import ServerProblem
from tickwheel.cli.output import show_table

SHOWN_BREACHES = 5


@click.command(epilog=f"Kinds of fault: {', '.join(KINDS)}.")
@click.option("--seed", default=1, show_default=True, help="Decides the faults and the jobs.")
@click.option(
    "--faults", type=click.IntRange(1), default=100, show_default=True, help="Faults in the storm."
)
@click.option(
    "--fires",
    type=click.IntRange(1),
    default=100_000,
    show_default=True,
    help="How many fires to run. A fifth more are ordered, since some are cancelled or skipped.",
)
@click.option(
    "--scenario",
    type=click.Choice(SCENARIOS, case_sensitive=False),
    multiple=True,
    help="Play only this scenario. May be repeated.",
)
@click.option(
    "--kind",
    type=click.Choice(list(KINDS), case_sensitive=False),
    multiple=True,
    metavar="KIND",
    help="Use only this kind of fault in the storm. May be repeated.",
)
@click.option("--keep", is_flag=True, help="Keep the logs and the evidence of a good run too.")
def main(
    seed: int, faults: int, fires: int, scenario: tuple[str, ...], kind: tuple[str, ...], keep: bool
) -> None:
    """Inject faults into a private cluster on loopback, and check that its promises held.

    Exits with 1 if a rule was broken, and with 2 if the run could not be carried out.
    """
    scenarios = [name for name in SCENARIOS if name in (scenario or SCENARIOS)]
    script = Script(seed, faults, fires, scenarios, kind or tuple(KINDS))
    directory, began = Path(tempfile.mkdtemp(prefix="tickwheel-faults-")), time.monotonic()
    status = 2
    try:
        status = report(uvloop.run(_play(script, directory)))
        click.echo(f"\nSeed {seed}, {time.monotonic() - began:.0f} s.")
    except* (RunFailed, ServerProblem) as problems:
        click.echo(f"The run could not be carried out: {_first(problems)}", err=True)
    except* asyncio.CancelledError:
        click.echo("The run was interrupted.", err=True)
    finally:
        if keep or status:
            click.echo(f"The logs, the data and evidence.json are in {directory}", err=True)
        else:
            shutil.rmtree(directory)
    raise SystemExit(status)


def report(evidence: Evidence) -> int:
    """Prints the verdict, and gives the exit status."""
    verdict = check(evidence)
    show_table(
        ("Rule", "Verdict"),
        [(rule, f"BROKEN {len(b):,} times" if b else "held") for rule, b in verdict.items()],
    )
    click.echo()
    show_table(("Figure", "Value", "Target"), figures(evidence))
    for rule, breaches in verdict.items():
        if breaches:
            click.echo("\n  ".join([f"\nBroken: {rule}", *breaches[:SHOWN_BREACHES]]))
    return int(any(verdict.values()))


async def _play(script: Script, directory: Path) -> Evidence:
    # A collection would hold up every link, and nearly all that the run makes is kept anyway.
    gc.set_threshold(100_000, 50, 1000)
    playing = asyncio.current_task()
    assert playing is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, playing.cancel)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as bar:
        faults = bar.add_task("starting: faults", total=script.all_faults)
        fires = bar.add_task("fires", total=script.fires)
        shown = None

        def progress(stage: str, faults_done: int, fires_done: int) -> None:
            nonlocal shown
            bar.update(faults, completed=faults_done, description=f"{stage}: faults")
            bar.update(fires, completed=fires_done)
            if not bar.console.is_terminal and shown != (shown := (stage, faults_done // 10)):
                bar.console.print(f"{stage}: {faults_done} faults, {fires_done:,} fires")

        run = FaultRun(script, directory, progress)
        try:
            return await run.run()
        finally:
            (directory / "evidence.json").write_bytes(json.encode(run.evidence))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    main()
