"""How a running `tickwheel dev` tells workers, clients and commands where to reach it.

A dev holds a lock in its data directory for as long as it lives, and the kernel frees that lock
however it dies. So the lock, not the presence of `connection.json`, says that one is running.
"""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ..domain.problems import Conflict

CONNECTION_FILE = "connection.json"
LOCK_FILE = "dev.lock"


class DevConnection(msgspec.Struct, frozen=True, rename="camel"):
    url: str
    api_key: str
    webhook_secret: str
    database_url: str
    nats_url: str


def default_data_directory() -> Path:
    return _chosen_data_directory() or _state_directory() / "dev"


def running_dev() -> DevConnection | None:
    """The dev in TICKWHEEL_DATA_DIR if that is set; else the default one, or the newest other."""
    if sys.platform == "win32":
        return None  # none can run there
    directories = [default_data_directory()]
    if _chosen_data_directory() is None:
        with suppress(OSError):
            links = _links_directory().iterdir()
            directories += sorted(links, key=lambda link: link.lstat().st_mtime, reverse=True)
    for directory in directories:
        with suppress(OSError, msgspec.DecodeError):
            if _is_locked(directory):
                text = (directory / CONNECTION_FILE).read_bytes()
                return msgspec.json.decode(text, type=DevConnection)
    return None


@contextmanager
def hold_data_directory(directory: Path) -> Iterator[None]:
    """Be the only dev in `directory`, and one that `running_dev` can find."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / LOCK_FILE).open("a+") as lock:
        if not _take_lock(lock.fileno()):
            lock.seek(0)
            raise Conflict(
                f"another `tickwheel dev` (process {lock.read().strip()}) is using {directory}: "
                "stop it, or give this one its own --data-dir and --port"
            )
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        (directory / CONNECTION_FILE).unlink(missing_ok=True)
        link = _links_directory() / hashlib.sha256(bytes(directory)).hexdigest()[:16]
        # Without a writable home a dev still works; it is just not found unaided.
        with suppress(OSError):
            link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(directory)
        try:
            yield
        finally:
            for path in (directory / CONNECTION_FILE, link):
                with suppress(OSError):
                    path.unlink()


def write_connection(directory: Path, connection: DevConnection) -> None:
    text = msgspec.json.format(msgspec.json.encode(connection)).decode()
    write_private(directory / CONNECTION_FILE, text + "\n")


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, and that nobody ever sees half written."""
    draft = path.with_name(path.name + ".new")
    draft.unlink(missing_ok=True)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    draft.replace(path)


def _chosen_data_directory() -> Path | None:
    chosen = os.environ.get("TICKWHEEL_DATA_DIR")
    return Path(chosen).expanduser() if chosen else None


def _state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tickwheel"


def _links_directory() -> Path:
    return _state_directory() / "running"


def _take_lock(descriptor: int) -> bool:
    # `_is_locked` holds the lock for an instant, so one refusal does not prove a second dev.
    for _ in range(10):
        if _try_lock(descriptor, shared=False):
            return True
        time.sleep(0.02)
    return False


def _is_locked(directory: Path) -> bool:
    with (directory / LOCK_FILE).open() as lock:
        return not _try_lock(lock.fileno(), shared=True)


def _try_lock(descriptor: int, *, shared: bool) -> bool:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no flock")
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
