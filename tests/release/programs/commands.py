"""Runs each argument as a `tickwheel` command line, in one process to save their start-up."""

import json
import sys

from click.testing import CliRunner

from cli import main

results = [CliRunner().invoke(main, line, catch_exceptions=False) for line in sys.argv[1:]]
print(json.dumps([(result.exit_code, result.stdout, result.stderr) for result in results]))
