"""A private Postgres server, which keeps its data in `<directory>/data`."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ...config.dev_connection import write_private
from .binaries import ServerProblem, find_postgres
from .ports import LOOPBACK
from .server import USER, Server, is_alive

_SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "fsync": "on",
    "max_connections": "200",
    # A queue rewrites the same few pages all the time: keep them in memory, and checkpoint seldom.
    "shared_buffers": "256MB",
    "max_wal_size": "4GB",
    "autovacuum_vacuum_cost_limit": "1000",
    # Compiling takes longer than any of our statements runs.
    "jit": "off",
}
_LINGER_SECONDS = 15


class PostgresServer(Server):
    """`settings` go into postgresql.conf, over those set here.

    Data that is already in place, such as a standby's from `pg_basebackup`, is used as it is.
    """

    name = "Postgres"
    scheme = "postgresql"

    def __init__(
        self,
        directory: Path | str,
        *,
        port: int | None = None,
        settings: dict[str, str] | None = None,
    ) -> None:
        super().__init__(directory, port)
        self.settings = dict(settings or {})
        self.data = self.directory / "data"

    @property
    def url(self) -> str:
        return f"{super().url}/postgres"

    @property
    def _signature(self) -> str:
        return f"--tickwheel.directory={self.directory}"

    def _start(self) -> None:
        programs = find_postgres(self.data)
        if not self.data.exists():
            self._create_data(programs)
        self._write_settings()
        deadline = time.monotonic() + _LINGER_SECONDS
        while True:
            try:
                with _unprivileged(self.data, programs) as (data, options):
                    options["env"] |= self._excuse_stale_lock()
                    self._launch([str(programs / "postgres"), "-D", data], **options)
                return
            except ServerProblem as problem:
                # The backends of a killed server take a moment to notice and leave.
                if "is still in use" not in problem.detail or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _is_ready(self) -> bool:
        lines = self._lock_lines()
        return lines[:1] == [str(self.pid)] and lines[-1] in ("ready", "standby")

    def _lock_lines(self) -> list[str]:
        try:
            text = (self.data / "postmaster.pid").read_text(errors="replace")
        except FileNotFoundError:
            return []
        return [line.strip() for line in text.splitlines()]

    def _excuse_stale_lock(self) -> dict[str, str]:
        """Postgres will not start while any process has the id in its lock file, though after a
        crash that may be a zombie or a stranger. This variable excuses one id and, unlike deleting
        the file, keeps the check for backends that are still at work."""
        with suppress(IndexError, ValueError, psutil.Error):
            holder = psutil.Process(int(self._lock_lines()[0]))
            if not is_alive(holder) or holder.name() not in ("postgres", "postmaster"):
                return {"PG_GRANDPARENT_PID": str(holder.pid)}
        return {}

    def _create_data(self, programs: Path) -> None:
        """Build the data aside and move it into place, so that an interruption leaves none."""
        for abandoned in self.directory.glob("initdb-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # After Ctrl-C, a child of initdb may still be writing there for a moment.
        with tempfile.TemporaryDirectory(
            prefix="initdb-", dir=self.directory, ignore_cleanup_errors=True
        ) as name:
            draft = Path(name)
            write_private(draft / "password", self.password)
            with _unprivileged(draft, programs) as (path, options):
                initdb = subprocess.run(
                    [
                        programs / "initdb",
                        f"--pgdata={path}/data",
                        f"--username={USER}",
                        f"--pwfile={path}/password",
                        "--auth=scram-sha-256",
                        "--encoding=UTF8",
                        "--locale=C",
                    ],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    **options,
                )
            if initdb.returncode != 0:
                raise ServerProblem(f"cannot create {self.data}:\n{initdb.stderr.strip()}")
            (draft / "data").rename(self.data)

    def _write_settings(self) -> None:
        lines = ["# Written anew at every start. ALTER SYSTEM makes a change that lasts."]
        for name, value in (_SETTINGS | self.settings | {"port": str(self.port)}).items():
            escaped = value.replace("\\", "\\\\").replace("'", "''")
            lines.append(f"{name} = '{escaped}'")
        file = self.data / "postgresql.conf"
        write_private(file, "\n".join(lines) + "\n")
        if os.geteuid() == 0:
            owner = self.data.stat()
            os.lchown(file, owner.st_uid, owner.st_gid)


@contextmanager
def _unprivileged(directory: Path, programs: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path and `Popen` options with which one of Postgres's programs can work in `directory`.

    They refuse to run as root, so root runs them as another account. That account may be unable
    to walk down to the directory (from a 0700 home), so it inherits an open descriptor and goes
    through /proc: no permission on any parent has to be loosened.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    options: dict[str, Any] = {"cwd": "/", "env": env | {"LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield str(directory), options
        return
    if directory.stat().st_uid == 0:
        _give_away(directory)
    owner = directory.stat()
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    shortcut = Path(f"/proc/self/fd/{descriptor}")
    options.update(user=owner.st_uid, group=owner.st_gid, extra_groups=[], pass_fds=[descriptor])
    try:
        yield str(shortcut if shortcut.exists() else directory), options
    except PermissionError as error:
        raise ServerProblem(
            f"Postgres refuses to run as root, and user {owner.st_uid}, who runs it instead, "
            f"cannot use the programs in {programs} ({error}). Install them where all can."
        ) from error
    finally:
        os.close(descriptor)


def _give_away(directory: Path) -> None:
    # Imported here because Windows has none, and `tickwheel --help` loads this module.
    import pwd

    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    for path in (*directory.rglob("*"), directory):
        os.lchown(path, account.pw_uid, account.pw_gid)
