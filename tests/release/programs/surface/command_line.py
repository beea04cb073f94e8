"""Commands, their flags and arguments, and the settings."""

import dataclasses
import re
from pathlib import Path

import click

import tickwheel
from cli import main
from tickwheel.config.settings import Settings


def describe(surface):
    _command(surface, "tickwheel", main, None)
    for setting in dataclasses.fields(Settings):
        name, default = f"TICKWHEEL_{setting.name.upper()}", setting.default
        surface.offer(f"the variable {name}")
        default = sorted(default) if isinstance(default, frozenset) else default
        surface.offer(f"the setting {setting.name} defaults to {default}")
    # The variables that are no settings are declared nowhere.
    for source in Path(tickwheel.__file__).parent.rglob("*.py"):
        for name in re.findall(r"\bTICKWHEEL_[A-Z_]+", source.read_text()):
            surface.offer(f"the variable {name}")


def _command(surface, path, command, parent):
    context = click.Context(command, parent, **command.context_settings)
    surface.offer(f"`{path}`")
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    required = []
    for parameter in parameters:
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter) + 1}"]
        else:
            names = [] if parameter.hidden else parameter.opts + parameter.secondary_opts
        for name in names:
            _parameter(surface, f"`{path}` {name}", parameter)
        required += names[:1] if parameter.required else []
    surface.demand(f"`{path}` requires", required)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            _command(surface, f"{path} {name}", command.get_command(context, name), context)


def _parameter(surface, name, parameter):
    surface.offer(f"{name} is a {'switch' if getattr(parameter, 'is_flag', False) else 'value'}")
    if parameter.multiple or parameter.nargs == -1:
        surface.offer(f"{name} may be repeated")
    if type(parameter.default) in (str, int, float):
        surface.offer(f"{name} defaults to {parameter.default}")
    for choice in getattr(parameter.type, "choices", ()):
        surface.offer(f"{name} takes {choice}")
