"""`python -m tickwheel.cli` is the `tickwheel` command."""

from .main import main

main(prog_name="tickwheel")
