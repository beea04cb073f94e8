"""What the two embedded servers share: a directory, a port, a password and one child process."""

import secrets
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import psutil

from ...config.dev_connection import write_private
from .binaries import ServerProblem
from .ports import LOOPBACK, remembered_port

USER = "tickwheel"

# Generous, because Postgres replays its log after a crash and writes a checkpoint when it stops.
_START_SECONDS = 300
_STOP_SECONDS = 60
_POLL_SECONDS = 0.01


class Server(ABC):
    """A server that can be stopped, killed or frozen, and started again on its port and data.

    Servers that must share a password (a standby, a cluster) get a copy of one `password` file
    in their directories before it is first used.
    """

    name: ClassVar[str]
    scheme: ClassVar[str]

    def __init__(self, directory: Path | str, port: int | None) -> None:
        self.directory = Path(directory).resolve()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.log = self.directory / "server.log"
        self._pid_file = self.directory / "server.pid"
        self._wanted_port = port
        self._process: subprocess.Popen[bytes] | None = None

    @cached_property
    def port(self) -> int:
        return self._wanted_port or remembered_port(self.directory / "port")

    @cached_property
    def password(self) -> str:
        file = self.directory / "password"
        if not file.exists():
            write_private(file, secrets.token_hex(24))
        return file.read_text().strip()

    @property
    def url(self) -> str:
        return f"{self.scheme}://{USER}:{self.password}@{LOOPBACK}:{self.port}"

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError(f"{self.name} has not been started")
        return self._process.pid

    def start(self) -> None:
        """Return once the server takes connections. What is left of an earlier start is stopped."""
        self.stop()
        try:
            self._start()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._process is None:
            return
        if self._process.poll() is None:
            _end(psutil.Process(self._process.pid))
        self._process.wait()
        self._process = None
        self._pid_file.unlink(missing_ok=True)

    def stop_orphan(self) -> None:
        """Stop the server that a killed owner of this directory left running, if there is one."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_file.read_text()))
            # The id may since have gone to another process, or the directory may be a copy.
            if self._signature in process.cmdline():
                _end(process)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    @abstractmethod
    def _signature(self) -> str:
        """An argument that only this directory's server has on its command line."""

    @abstractmethod
    def _start(self) -> None:
        """Prepare the directory and call `_launch`."""

    @abstractmethod
    def _is_ready(self) -> bool:
        """Judged by the server's own files: whatever answers on the port may be a stranger."""

    def _launch(self, command: list[str], **options: Any) -> None:
        if self.log.exists():
            self.log.replace(self.directory / "server.previous.log")
        with self.log.open("ab") as log:
            # In a session of its own Ctrl-C does not reach it, so it outlives its clients' drain.
            self._process = subprocess.Popen(
                [*command, self._signature],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self._pid_file.write_text(f"{self.pid}\n")
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
                raise ServerProblem(f"{self.name} did not start. The end of {self.log}:\n{ending}")
            time.sleep(_POLL_SECONDS)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _end(server: psutil.Process) -> None:
    """Stop a server cleanly, even a frozen one, and by force if that takes too long."""
    family = [server]
    with suppress(psutil.NoSuchProcess):
        family += server.children(recursive=True)
    _send(family, signal.SIGCONT)
    # Not SIGTERM, on which Postgres would wait for its clients to leave.
    _send([server], signal.SIGINT)
    deadline = time.monotonic() + _STOP_SECONDS
    while is_alive(server):
        if time.monotonic() > deadline:
            _send(family, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
