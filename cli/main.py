"""The `tickwheel` command."""

import os
from importlib import import_module
from pathlib import Path

import click

from ..actors.supervisor import CrashLoop
from ..client.errors import TickwheelError
from ..domain.problems import Problem

# By name: the module that has the command. Each is imported only when it is used.
_COMMANDS = {
    "dev": "dev",
    "serve": "serve",
    "worker": "worker",
    "jobs": "jobs",
    "runs": "runs",
    "dead-letters": "dead_letters",
    "limits": "rules",
    "holds": "holds",
    "alerts": "rules",
    "status": "status",
    "next": "next",
    "completion": "completion",
    "apply": "apply",
    "export": "export",
    "import-crontab": "import_crontab",
    "migrate": "admin",
    "tenants": "admin",
    "keys": "admin",
}


class _Commands(click.Group):
    def __call__(self, *args: object, **kwargs: object) -> object:
        # On Windows, click would expand the `*` of a cron line and the `$` and `%` of a payload.
        return super().__call__(*args, windows_expand_args=False, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f".commands.{_COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (Problem, CrashLoop) as problem:
            raise click.ClickException(str(problem)) from None
        except TickwheelError as error:
            from .connection import failure_of

            raise failure_of(error) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tickwheel")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of settings.  [default: TICKWHEEL_CONFIG]",
)
def main(config: Path | None) -> None:
    """Tickwheel runs your jobs on time and at least once."""
    if config:
        # Through the environment it also reaches workers' child processes.
        os.environ["TICKWHEEL_CONFIG"] = str(config.resolve())
