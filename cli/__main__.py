"""`python -m tickwheel.cli` is the `tickwheel` command."""

from tickwheel.cli.main import main

main(prog_name="tickwheel")
