"""What a worker and a child of its pool say to each other."""

import os
import pickle
import zlib
from typing import Any, NamedTuple

from ...config.settings import Settings
from ...domain.firing.attempt import Attempt
from ...domain.wire import Outcome
from .plan import Plan


class Setup(NamedTuple):
    """The first word, which the child answers with `Ready` or `Unable`."""

    plan: Plan
    settings: Settings
    path: list[str]
    arguments: list[str]
    levels: dict[str, int]  # of the worker's loggers


class Ready(NamedTuple):
    pass


class Unable(NamedTuple):
    reason: str


class Start(NamedTuple):
    """The child answers with `Done`, after the attempt's last `Logged`."""

    attempt: Attempt
    traceparent: str | None


class Done(NamedTuple):
    outcome: Outcome
    has_programs: bool


class Stop(NamedTuple):
    outcome: Outcome | None  # why, if it was the executor's doing


class Quit(NamedTuple):
    pass


class Logged(NamedTuple):
    fence: int | None  # of the attempt that made the record
    fields: dict[str, Any]


# Progress is overwritten in a file, so that a task never waits for the line and cannot flood it.


def write_progress(file: int, fence: int, fraction: float | None, message: str | None) -> None:
    body = pickle.dumps((fence, fraction, message))
    os.pwrite(file, zlib.crc32(body).to_bytes(4) + len(body).to_bytes(2) + body, 0)


def read_progress(file: int, attempt: Attempt) -> None:
    data = os.pread(file, 4096, 0)
    body = data[6 : 6 + int.from_bytes(data[4:6])]
    if body and zlib.crc32(body) == int.from_bytes(data[:4]):  # or else it is being written
        fence, fraction, message = pickle.loads(body)
        if fence == attempt.fire.fence:
            attempt.open_notes().set_progress(fraction, message)
