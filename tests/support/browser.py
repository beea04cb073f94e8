"""Finds a Chromium for the dashboard's tests. Run as a program, it fails if there is none."""

import shutil
import subprocess
import sys
from functools import cache

CANDIDATES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/snap/bin/chromium",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@cache
def find_chromium():
    # Ubuntu's package is a stub that only runs if the snap is there, so each is tried.
    for path in filter(None, map(shutil.which, CANDIDATES)):
        if subprocess.run([path, "--version"], capture_output=True).returncode == 0:
            return path
    return None


if __name__ == "__main__":
    sys.exit(find_chromium() is None)
