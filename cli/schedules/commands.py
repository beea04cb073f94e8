"""Runs the commands of a schedules file as tasks.

The shell is given the file's text and nothing else. All that comes through the API is the payload,
and that goes to standard input.
"""

import codecs
import logging
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import Raw, json

from ...domain.timing.times import format_time
from ...domain.wire import MAX_ERROR_CHARS, MAX_RESULT_BYTES
from ...worker.context import Context
from ...worker.outcomes import Cut
from ...worker.steering import Retry
from ...worker.worker import Worker

log = logging.getLogger(__name__)

SHELL = "/bin/sh"
# Seconds from SIGTERM to SIGKILL.
GRACE = 5.0
POLL = 0.05

_OWN_VARIABLE = re.compile(r"TICKWHEEL_.*|OTEL_EXPORTER_.*_HEADERS")
_LONGEST_EXCERPT = MAX_ERROR_CHARS // 2 - 256
# Reads a process group, and kills it if its input ends before a second line has come.
_GUARD = 'trap "" HUP INT TERM; read -r group || exit; read -r _ || kill -s KILL -- "-$group"'


class CommandFailed(Retry):
    def __init__(self, status: int, output: str) -> None:
        how, code = f"exited with status {status}", f"exit_{status}"
        if status < 0:
            how, code = f"died of signal {-status}", f"signal_{-status}"
        super().__init__(f"{how}\n{output}".rstrip(), code=code)
        self.returncode = status  # as `subprocess` names it, and the worker looks for it


def command_worker(commands: Mapping[str, str]) -> Worker:
    worker = Worker()
    for task, command in commands.items():
        worker.task(task)(partial(run_command, command))
    return worker


def run_command(command: str, payload: Raw, ctx: Context) -> str | Cut | None:
    """The run lasts until the shell has exited and its output has ended, as under cron."""
    with _guarded(command, _environment(ctx)) as shell, _Pipes(shell, payload, ctx) as pipes:
        pipes.pump(lambda: ctx.cancelled or (pipes.ended and shell.poll() is not None))
        if ctx.cancelled:
            deadline = time.monotonic() + GRACE
            _signal(shell, signal.SIGTERM)
            pipes.pump(lambda: time.monotonic() > deadline or not _signal(shell, 0))
            _signal(shell, signal.SIGKILL)
            # Its last words may be in the pipe, which a process outside its group can keep open.
            pipes.drain()
    output = pipes.tail.decode(errors="replace")
    excerpt = output[-_LONGEST_EXCERPT:].rstrip()
    if ctx.cancelled:
        # The run's error is the reason for the stop, and not the output.
        log.warning("The output of %s ended with %r", ctx.task, excerpt)
    elif shell.returncode:
        raise CommandFailed(shell.returncode, excerpt)
    # A longer result would be cut at its end, which is the part that matters.
    is_cut = len(json.encode(output)) > MAX_RESULT_BYTES  # as it is whenever the tail is full
    while (excess := len(json.encode(output)) - MAX_RESULT_BYTES) > 0:
        output = output[max(1, excess // 6) :]
    return Cut(output) if is_cut else output or None


def _environment(ctx: Context) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not _OWN_VARIABLE.fullmatch(k)}
    return inherited | {
        "TICKWHEEL_JOB_ID": ctx.job_id,
        "TICKWHEEL_FIRE_ID": ctx.fire_id,
        "TICKWHEEL_SCHEDULED_FOR": format_time(ctx.scheduled_for),
        "TICKWHEEL_ATTEMPT": str(ctx.attempt),
        "TICKWHEEL_FENCE": str(ctx.fence),
    }


@contextmanager
def _guarded(command: str, environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Starts the command in a session of its own, with a guard that kills it if this process dies.

    Otherwise a killed worker's command would run on beside the attempt that replaces it.
    """
    with (
        _start(_GUARD, {}, subprocess.DEVNULL) as guard,
        _start(command, environment, subprocess.PIPE) as shell,
    ):
        assert guard.stdin
        try:
            guard.stdin.write(b"%d\n" % shell.pid)
            yield shell
        except BaseException:
            _signal(shell, signal.SIGKILL)
            raise
        with suppress(BrokenPipeError):
            guard.stdin.write(b"\n")


def _start(command: str, environment: Mapping[str, str], output: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [SHELL, "-c", command],
        bufsize=0,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _signal(shell: subprocess.Popen[bytes], number: int) -> bool:
    """Signals the whole process group, and says whether anything is left of it."""
    shell.poll()  # until it is reaped, the shell counts as a member
    try:
        os.killpg(shell.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class _Pipes(selectors.PollSelector):
    """Feeds the payload to a command while keeping the end of its output, also as the run's log."""

    def __init__(self, shell: subprocess.Popen[bytes], payload: Raw, ctx: Context) -> None:
        super().__init__()
        assert shell.stdin
        assert shell.stdout
        self._stdin, self._stdout = shell.stdin, shell.stdout
        self._unsent = memoryview(b"" if bytes(payload) == b"null" else payload)
        self._attempt = ctx._attempt
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.tail = bytearray()
        self.ended = False
        os.set_blocking(self._stdin.fileno(), False)
        self.register(self._stdin, selectors.EVENT_WRITE, self._write)
        self.register(self._stdout, selectors.EVENT_READ, self._read)

    def pump(self, until: Callable[[], bool]) -> None:
        while not until():
            for key, _ in self.select(POLL):
                key.data()

    def drain(self) -> None:
        """Reads what has been written so far."""
        if any(key.fileobj is self._stdout for key, _ in self.select(0)):
            self._read()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self.unregister(self._stdin)
            self._stdin.close()

    def _read(self) -> None:
        chunk = self._stdout.read(65536)
        if text := self._decoder.decode(chunk, final=not chunk):
            self._attempt.open_notes().add_log(text)
        if chunk:
            self.tail += chunk
            del self.tail[:-MAX_RESULT_BYTES]
        else:
            self.unregister(self._stdout)
            self.ended = True
