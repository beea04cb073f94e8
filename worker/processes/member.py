"""A child in a worker's pool, as the worker sees it."""

import asyncio
import contextvars
import sys
from contextlib import ExitStack
from typing import Any

from msgspec import structs

from ...config.telemetry import active_spans
from ...domain.firing.attempt import Attempt
from .family import Family, ending_of, in_tasks
from .line import framed, messages, nameless_file
from .messages import Done, Logged, Ready, Setup, Start, read_progress
from .records import replay

POLL = 0.05


class Died(Exception):
    """`Shutdown` knows it by its `returncode`."""

    def __init__(self, message: str, returncode: int | None = None) -> None:
        super().__init__(message)
        self.returncode = returncode


class Member:
    def __init__(self) -> None:
        with ExitStack() as files:
            self._progress = progress = files.enter_context(nameless_file()).fileno()
            command = [sys.executable, "-Pm", str(__package__), f"--progress={progress}"]
            self.family = Family(command, tied=True, apart=True, files=[progress])
            files.callback(self.family.close)
            self._files = files.pop_all()
        self.fresh_memory = 0  # after its imports and hooks
        self.is_used = False
        self.answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._attempt: Attempt | None = None
        self._context = contextvars.Context()
        self._writer: asyncio.StreamWriter | None = None
        self._listening: asyncio.Task[None] | None = None
        self._killed = False

    @property
    def is_alive(self) -> bool:
        return self.family.process.poll() is None

    async def start(self, setup: Setup) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self.family.line)
        self._listening = asyncio.create_task(self._listen(reader))
        self.send(setup)
        while not await self.wait():
            pass
        if not self.answer.done():
            raise await self.death()
        if not isinstance(answer := self.answer.result(), Ready):
            raise Died(answer.reason)
        self.family.note_programs()
        self.fresh_memory = self.family.memory()

    def begin(self, attempt: Attempt) -> None:
        """What the attempt logs is replayed within the caller's run and span."""
        self.is_used = True
        self._attempt, self._context = attempt, contextvars.copy_context()
        self.answer = asyncio.get_running_loop().create_future()
        spans = active_spans()
        traceparent = spans.current_traceparent() if spans else None
        self.send(Start(structs.replace(attempt, notes=None), traceparent))

    def send(self, message: object) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(framed(message))

    async def wait(self) -> bool:
        """Briefly. Whether it has answered or died: a fork may keep a dead one's line open."""
        await asyncio.wait([self.answer], timeout=POLL)
        self._read_progress()
        if not self.answer.done() and not self.is_alive:
            await self.kill()  # its answer may still be on the line
        return self.answer.done() or self._killed

    async def death(self) -> Died:
        await self.kill()
        status = self.family.process.returncode
        text = f"its process {ending_of(status)}"
        if status == -9:
            text += ", which the kernel sends when memory runs out"
        # `faulthandler` names a fatal signal, and then lists the threads.
        first, *threads = self.family.written_threads()
        if first.startswith("Fatal Python error: "):
            text += f" ({first.removeprefix('Fatal Python error: ')})\n{in_tasks(threads)}"
        return Died(text.rstrip(), status)

    def strike(self) -> None:
        """Only once, since the id of a dead group may be given out again."""
        if not self._killed:
            self._killed = True
            self.family.note_programs()
            self.family.kill_programs()

    async def kill(self) -> None:
        """Returns once it and its programs are dead, and what it had said is taken in."""
        self.strike()
        while not self.family.is_gone:  # noqa: ASYNC110
            await asyncio.sleep(POLL / 10)
        if self._listening:
            await asyncio.wait([self._listening], timeout=1)
        self._read_progress()

    def close(self) -> None:
        self.strike()
        self._attempt = None
        if self._listening:
            self._listening.cancel()
        if self._writer:
            self._writer.transport.abort()
        self._files.close()

    def _read_progress(self) -> None:
        if self._attempt:
            read_progress(self._progress, self._attempt)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        async for message in messages(reader):
            if isinstance(message, Logged):
                if self._attempt and message.fence == self._attempt.fire.fence:
                    self._context.run(replay, message.fields)
                else:
                    replay(message.fields)
                await asyncio.sleep(0)  # a flood of records must not hold up other runs
            else:
                if isinstance(message, Done):
                    if message.has_programs:
                        self.family.note_programs()
                    self._read_progress()
                    self._attempt, self._context = None, contextvars.Context()
                self.answer.set_result(message)
