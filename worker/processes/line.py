"""How a process talks to the one that started it: pickles on a socket, and stacks in a file."""

import asyncio
import faulthandler
import os
import pickle
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

_LENGTH_BYTES = 4


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(_LENGTH_BYTES) + body


async def messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    """Until the other end is gone, which may be in the middle of one."""
    with suppress(asyncio.IncompleteReadError, OSError):
        while True:
            length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
            yield pickle.loads(await reader.readexactly(length))


def blocking_messages(line: socket.socket) -> Iterator[Any]:
    with suppress(EOFError, OSError, pickle.UnpicklingError), line.makefile("rb") as file:
        while length := int.from_bytes(file.read(_LENGTH_BYTES)):
            yield pickle.loads(file.read(length))


def take_line(line: int, stacks: int) -> socket.socket:
    """In the child. From now on it answers `stack_signal`, for which it needs no GIL."""
    for descriptor in (line, stacks):
        os.set_inheritable(descriptor, False)
    faulthandler.register(stack_signal(), stacks)
    return socket.socket(fileno=line)


def stack_signal() -> signal.Signals:
    return signal.SIGVTALRM


def nameless_file() -> BinaryIO:
    """A container may have no folder that can be written to."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # not every build or kernel has it
            return os.fdopen(os.memfd_create("tickwheel"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
