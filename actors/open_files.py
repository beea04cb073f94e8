"""Lets a node have a socket for each webhook that hangs and each caller that waits."""

import resource
from contextlib import suppress

# macOS has no hard limit, and yet refuses a soft one above a figure that depends on its version.
_TRIES = (1 << 20, 1 << 16, 10_240)


def allow_open_files() -> int:
    """Raises the soft limit, usually 1,024, as far as it goes, and gives it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _TRIES[0]
    for wanted in _TRIES:
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if wanted > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return soft
