"""`tickwheel worker`: runs the tasks of a user's module, or the commands of a schedules file."""

import asyncio
import gc
import logging
import sys
from importlib import import_module

import click

from ...config.logs import configure_logging
from ...config.settings import load_settings
from ...domain.problems import quoted
from ...worker.supervision.parent import Parent
from ...worker.worker import Worker
from ..connection import Exit, Failure
from ..loading import WrongTarget, load_worker
from ..platforms import require_unix

log = logging.getLogger(__name__)


def _names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = " ".join(values).replace(",", " ").split()
    if values and not names:
        raise click.BadParameter("name at least one task, as in `--tasks resize,mail.send`")
    return names


@click.command()
@click.argument("target", metavar="[MODULE:ATTR]", required=False)
@click.option(
    "--commands",
    type=click.Path(exists=True, dir_okay=False),
    help="Run the `commands` of this schedules file as tasks, in place of a Worker.",
)
@click.option(
    "--tasks",
    metavar="A,B",
    multiple=True,
    callback=_names,
    help="Offer only these of the worker's tasks.  [default: all]",
)
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    help="Runs at once in each process.  [default: the Worker's own]",
)
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Worker processes. With more than one, any that dies is replaced.",
)
@click.option(
    "--health-port",
    type=click.IntRange(0, 65535),
    help="Answer /healthz, /readyz and /metrics on this port.",
)
@click.option("--host", help="The address that --health-port listens on.  [default: 127.0.0.1]")
@click.option(
    "--no-apply", is_flag=True, help="Leave the tasks' schedules alone. That needs no API key."
)
@click.option("--child", is_flag=True, hidden=True)
@click.option("--line", type=int, hidden=True)
@click.option("--stacks", type=int, hidden=True)
def worker(
    target: str | None,
    commands: str | None,
    tasks: list[str],
    concurrency: int | None,
    processes: int,
    health_port: int | None,
    host: str | None,
    no_apply: bool,
    child: bool,
    line: int | None,
    stacks: int | None,
) -> None:
    """Run the tasks of a Worker, such as `tasks:worker` for `worker` in ./tasks.py.

    The first Ctrl-C or SIGTERM lets running attempts finish. A second one exits at once.
    """
    settings = load_settings(host=host)
    if (target is None) == (commands is None):
        raise click.UsageError("Give either MODULE:ATTR or --commands FILE.")
    if health_port is not None:
        require_unix("`tickwheel worker --health-port`")
    elif host is not None:
        raise click.UsageError("--host is the address of --health-port: give that too.")
    parent = None
    if line is not None and stacks is not None:
        parent = Parent(line, stacks, alone=not child)
    elif processes > 1 or sys.platform != "win32":
        require_unix("`tickwheel worker --processes`")
        arguments = [f"--commands={commands}" if target is None else target]
        arguments += [f"--concurrency={concurrency}"] * bool(concurrency)
        arguments += [f"--tasks={name}" for name in tasks]
        arguments += ["--no-apply"] * no_apply
        arguments += ["--child"] * (processes > 1)
        if commands:
            _command_worker(commands)  # its mistakes are told before anything starts
        if not logging.getLogger().handlers:  # `manage.py` has its own
            configure_logging(settings)
        sys.exit(_supervise(arguments, processes, settings.host, health_port))
    found = _command_worker(commands) if commands else _load(target or "")
    if tasks:
        _offer_only(found, tasks)
    if no_apply:
        found.apply = False
    if concurrency is not None:
        found.concurrency = concurrency
    # What the imports made stays for good, and most of what a run makes needs no collector.
    import_module("tickwheel.worker.serving")
    gc.freeze()
    gc.set_threshold(20_000)
    if parent:
        found._run_under(parent)
    else:
        found.run()


def _supervise(arguments: list[str], processes: int, host: str, port: int | None) -> int:
    # Imported here, so that the processes that run tasks do not load them. Not within
    # `asyncio.run`, which would put off a Ctrl-C until the first process has been started.
    from ...worker.supervision.supervisor import Supervisor

    command = [sys.executable, "-Pm", "tickwheel.cli", "worker", *arguments]
    supervisor = Supervisor(command, processes)
    if port is None:
        return asyncio.run(supervisor.run())
    from ...gateway.http.listener import listen, url_of
    from ...worker.supervision.health_port import run_with_port

    listener = listen(host, port)
    log.info("Health and metrics are at %s", url_of(listener))
    return asyncio.run(run_with_port(supervisor, listener))


def _load(target: str) -> Worker:
    try:
        return load_worker(target)
    except WrongTarget as problem:
        raise Failure(problem.detail, Exit.INVALID) from None


def _offer_only(found: Worker, names: list[str]) -> None:
    offers = found._offers
    if unknown := [name for name in names if name not in offers]:
        raise click.UsageError(
            f"--tasks: the worker has no task {' or '.join(map(quoted, unknown))}: "
            f"it has {', '.join(sorted(offers)) or 'none'}"
        )
    found._offers = {name: offers[name] for name in names}


def _command_worker(path: str) -> Worker:
    require_unix("`tickwheel worker --commands`")
    # Imported here, so that a Worker's process does not load YAML.
    from ..schedules.commands import command_worker
    from ..schedules.reading import read_commands
    from ..schedules.source import Source

    return command_worker(read_commands(Source.read(path)))
