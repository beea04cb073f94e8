"""Installs the TypeScript tools and pyright, for tests. scripts/test runs it as a program."""

import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PROJECT = CHECKOUT / "tests/gateway/http/typescript"
TOOLS = CHECKOUT / ".tickwheel/typescript"


def node_modules():
    """The packages of the project's `package.json`, installed anew if that has changed."""
    wanted, installed = PROJECT / "package.json", TOOLS / "installed.json"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        assert shutil.which("npm"), "there is no npm on PATH: scripts/test installs it"
        print(f"Missing: the TypeScript tools. Installing them into {TOOLS}.", file=sys.stderr)
        shutil.rmtree(TOOLS, ignore_errors=True)
        TOOLS.mkdir(parents=True)
        shutil.copy(wanted, TOOLS)
        flags = "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"
        subprocess.run(["npm", "install", *flags], cwd=TOOLS, check=True, timeout=600)
        shutil.copy(wanted, installed)
    return TOOLS / "node_modules"


if __name__ == "__main__":
    node_modules()
