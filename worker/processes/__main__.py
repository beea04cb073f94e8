"""The program of a child in a worker's pool."""

import sys

from .host import Host

Host(**{name[2:]: int(value) for name, value in (flag.split("=") for flag in sys.argv[1:])}).run()
