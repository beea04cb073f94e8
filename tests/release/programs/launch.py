"""`launch.py FOLDER PROGRAM ...` runs a program of this folder if Tickwheel comes from FOLDER."""

import runpy
import sys
from pathlib import Path

import tickwheel

folder, program = sys.argv[1:3]
if Path(tickwheel.__file__).parents[1] != Path(folder):
    sys.exit(f"imported the wrong Tickwheel: {tickwheel.__file__} is not in {folder}")
del sys.argv[1:3]
runpy.run_module(program, run_name="__main__")
