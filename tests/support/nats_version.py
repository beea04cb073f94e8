import re
import subprocess

from tickwheel.cli.embedded.binaries import find_nats


def nats_version():
    """The major and minor version of the server that the tests run on."""
    printed = subprocess.check_output([find_nats(), "--version"], text=True)
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", printed).groups()))
