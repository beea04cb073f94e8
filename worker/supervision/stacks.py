"""Finds where an attempt is, from another thread, without the attempt having noted anything."""

import asyncio
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..outcomes import is_users_frame
from ..runner import Runner

_DEEPEST = 30


def stack_of(fence: int, task: asyncio.Task[None], loop_thread: int) -> str:
    threads = {
        thread: [frame for frame, _ in traceback.walk_stack(innermost)][::-1]
        for thread, innermost in sys._current_frames().items()
    }
    own = (frames for frames in threads.values() if any(_calls(f, fence) for f in frames))
    if asyncio.current_task(task.get_loop()) is task:
        frames = threads.get(loop_thread, [])
    else:
        frames = next(own, []) or list(_awaiting(task.get_coro()))
    # What comes before the runner is the same for every attempt.
    first = max((n for n, f in enumerate(frames) if f.f_globals is _RUNNER_GLOBALS), default=0)
    shown = [(frame, frame.f_lineno) for frame in frames[first:] if is_users_frame(frame)]
    return "".join(traceback.StackSummary.extract(iter(shown[-_DEEPEST:])).format()).rstrip()


_RUNNER_GLOBALS = Runner.handle.__globals__


def _calls(frame: FrameType, fence: int) -> bool:
    in_runner = frame.f_code is Runner.call_plain.__code__
    return in_runner and frame.f_locals["context"].fence == fence


def _awaiting(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
