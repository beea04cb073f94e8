"""A progress bar for long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts work done. Only a terminal sees the bar, and only meanwhile."""
    console = Console(stderr=True)
    if not console.is_terminal:
        # Not `disable=True`, with which older versions of rich print an empty line.
        yield lambda _: None
        return
    with Progress(title, BarColumn(), MofNCompleteColumn(), console=console, transient=True) as bar:
        yield partial(bar.advance, bar.add_task(title, total=total))
