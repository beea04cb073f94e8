"""A management command that is a `tickwheel` command on the project's worker, with its flags."""

from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any, ClassVar

import click
from django.core.management.base import BaseCommand, CommandError, CommandParser

from ...cli.main import main

TARGET = "tickwheel.django:worker"


class Handover(BaseCommand):
    command: ClassVar[click.Command]
    left_out: ClassVar[tuple[str, ...]] = ()

    def add_arguments(self, parser: CommandParser) -> None:
        """Values stay text, for click to check."""
        for flag, option in self._flags():
            text = (option.help or "").replace("%", "%%")
            if option.is_flag:
                parser.add_argument(flag, action="store_true", help=text)
            else:
                action = "append" if option.multiple else "store"
                parser.add_argument(flag, action=action, metavar=option.metavar, help=text)

    def handle(self, *_: object, **options: Any) -> None:
        arguments = [str(self.command.name), TARGET]
        for flag, option in self._flags():
            value = options[flag.removeprefix("--").replace("-", "_")]
            if option.is_flag:
                arguments += [flag] * bool(value)
            elif value is not None:
                values = value if isinstance(value, list | tuple) else [value]
                arguments += [f"{flag}={each}" for each in values]
        try:
            with redirect_stdout(self.stdout._out):
                main.main(arguments, "tickwheel", standalone_mode=False, windows_expand_args=False)
        except click.ClickException as error:
            raise CommandError(error.format_message(), returncode=error.exit_code) from error

    def _flags(self) -> Iterator[tuple[str, click.Option]]:
        for option in self.command.params:
            if isinstance(option, click.Option) and not option.hidden:
                for flag in (*option.opts, *option.secondary_opts):
                    if flag.startswith("--") and flag not in self.left_out:
                        yield flag, option
