"""A child process and the programs that it starts, as the process that started it sees them."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO

import psutil

from .line import nameless_file, stack_signal

# Seconds that a process gets to write its stacks.
_WRITING = 0.1

_lifelines: set[BinaryIO] = set()


def _drop_lifelines() -> None:
    """A fork that held them would keep the children of a dead process alive."""
    while _lifelines:
        _lifelines.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_lifelines)


class Family:
    def __init__(
        self, command: Sequence[str], *, tied: bool, apart: bool = False, files: Sequence[int] = ()
    ) -> None:
        """`command` gets the descriptors of a line and of a file for stacks, as two more flags.

        A child that is `tied` dies with this process. One that is `apart` has a process group of
        its own, which a terminal's signals do not reach, and which dies as one.
        """
        self._apart = apart
        self._programs: set[psutil.Process] = set()
        with ExitStack() as ours, ExitStack() as theirs:
            self.line, their_line = socket.socketpair()
            ours.enter_context(self.line)
            line = theirs.enter_context(their_line).fileno()
            self._stacks = ours.enter_context(nameless_file())
            lifeline, our_end = os.pipe()
            theirs.callback(os.close, lifeline)
            held = ours.enter_context(os.fdopen(our_end, "wb", buffering=0))
            _lifelines.add(held)
            ours.callback(_lifelines.discard, held)
            stacks = self._stacks.fileno()
            self.process = subprocess.Popen(
                [*command, f"--line={line}", f"--stacks={stacks}"],
                stdin=subprocess.DEVNULL if apart else None,
                pass_fds=(line, stacks, lifeline, *files),
                start_new_session=apart,
            )
            self.pid = self.process.pid
            if tied:
                _kill_at_end_of(lifeline, -self.pid if apart else self.pid)
            self._head = psutil.Process(self.pid)
            self.close = ours.pop_all().close

    @property
    def is_frozen(self) -> bool:
        with suppress(psutil.Error):
            return self._head.status() == psutil.STATUS_STOPPED
        return True

    @property
    def is_gone(self) -> bool:
        """After a kill: whether they have all let go of their locks, ports and memory."""
        return self.process.poll() is not None and not any(map(_lives, self._programs))

    def note_programs(self) -> None:
        """Once the child is dead, nothing tells that they were its own."""
        self._programs = set(filter(_lives, self._programs))
        with suppress(psutil.Error):
            self._programs.update(self._head.children(recursive=True))

    def kill_programs(self) -> None:
        """Those that were noted, and the whole group of a child that is apart."""
        if self._apart:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        for program in list(self._programs):
            try:
                program.kill()
            except psutil.Error:
                self._programs.discard(program)

    def memory(self, *, exact: bool = False) -> int:
        """Resident bytes of the child, and of the programs that were noted.

        Forks share most of their pages. `exact` counts each once, which is slow, and needs Linux.
        """
        total = 0
        exact = exact and bool(self._programs) and sys.platform == "linux"
        for member in (self._head, *self._programs):
            with suppress(psutil.Error):
                total += member.memory_full_info().pss if exact else member.memory_info().rss
        return total

    async def threads(self) -> list[str]:
        """The stack of each, even while one holds the GIL."""
        self._stacks.seek(0)
        self._stacks.truncate()
        self.process.send_signal(stack_signal())
        await asyncio.sleep(_WRITING)
        return self.written_threads()

    def written_threads(self) -> list[str]:
        return os.pread(self._stacks.fileno(), 1 << 20, 0).decode(errors="replace").split("\n\n")


def in_tasks(threads: list[str]) -> str:
    """A very deep stack is cut short, and may be a task's."""
    found = [t for t in threads if "worker/runner.py" in t or t.rstrip().endswith("...")]
    return "\n".join(found).rstrip()


def ending_of(status: int) -> str:
    return f"died of signal {-status}" if status < 0 else f"exited with status {status}"


def _kill_at_end_of(pipe: int, target: int) -> None:
    """Has the kernel kill a process, or a group if negative, once the pipe has no writer.

    That needs no GIL. PR_SET_PDEATHSIG would spare the group, and strike when the thread ends that
    started the child. On other systems the child itself has to notice that its line has ended.
    """
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETOWN, target)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _lives(program: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return program.is_running() and program.status() != psutil.STATUS_ZOMBIE
    return False
