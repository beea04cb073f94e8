"""Refuses on Windows what needs Unix's signals, process groups or file locks."""

import sys

import click


def require_unix(what: str) -> None:
    if sys.platform == "win32":
        raise click.ClickException(
            f"{what} does not run on Windows: run it under WSL, in a container, "
            "or on Linux or macOS."
        )
