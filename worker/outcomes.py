"""Turns what a task returned or raised into an outcome."""

import traceback
from contextlib import suppress
from types import FrameType, TracebackType
from typing import NamedTuple

from ..domain.firing.retries import SNOOZED
from ..domain.jobs.payloads import encode_json
from ..domain.problems import Invalid
from ..domain.wire import MAX_ERROR_CHARS, Outcome
from .steering import Fail, InvalidPayload, Retry, Snooze, seconds_of

SUCCEEDED = Outcome("SUCCEEDED")

# One huge message must not push the frames out of the stored error.
_LONGEST_MESSAGE = MAX_ERROR_CHARS // 2
_CODE = "_tickwheel_code"


class Cut(NamedTuple):
    """What a task returns if it has kept only a part of its result."""

    part: str


def outcome_of_result(result: object) -> Outcome:
    """A result that cannot be stored is still a success: a retry would repeat the task's effect."""
    if result is None:
        return SUCCEEDED
    if isinstance(result, Cut):
        return Outcome("SUCCEEDED", encode_json(result.part).decode(), result_truncated=True)
    try:
        return Outcome("SUCCEEDED", encode_json(result).decode())
    except Exception as error:
        reason = f"the task succeeded, but its result was not stored: {error}"
        return Outcome("SUCCEEDED", None, reason, "invalid_result")


def outcome_of_error(error: BaseException) -> Outcome:
    if isinstance(error, Snooze):
        # Its `after` is missing or spoilt only if other code has meddled. It then counts as a bug.
        with suppress(AttributeError, TypeError, ValueError, Invalid):
            wait = seconds_of(error.after)
            return Outcome("FAILED", None, _message(error), SNOOZED, retry_after=wait, snoozed=True)
    if not isinstance(error, Retry | Fail):
        code = vars(error).get(_CODE, type(error).__name__)
        return Outcome("FAILED", None, _described(error), code)
    # These are decisions, not accidents: where they were raised matters only if they have a cause.
    text = _described(error) if error.__cause__ else _message(error)
    if isinstance(error, Fail):
        final = not isinstance(error, InvalidPayload)
        return Outcome("FAILED", None, text, _text(error.code), retry=False, final=final)
    after = None
    try:
        after = None if error.after is None else seconds_of(error.after)
    except Exception as mistake:
        text += f"\n(its `after` cannot be used, so the backoff applies: {mistake})"
    return Outcome("FAILED", None, text, _text(error.code), retry_after=after)


def with_code(error: BaseException, code: str) -> None:
    """Makes `code` the run's `errorCode`, in place of the name of the error's class."""
    vars(error)[_CODE] = code


def is_users_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in ("tickwheel", "contextlib")


def _text(value: object) -> str:
    """`str()` may give a subclass, such as Django's `SafeString`, which cannot be encoded."""
    return str.__str__(str(value))


def _message(error: BaseException) -> str:
    try:
        return _shortened(_text(error))
    except Exception:
        return _described(error)


def _described(error: BaseException) -> str:
    """The traceback. Of a long one the end is kept, since the cause is there."""
    parts = traceback.format_exception(type(error), error, users_frames(error.__traceback__))
    text = "".join(map(_shortened, parts)).rstrip()
    return text if len(text) <= MAX_ERROR_CHARS else "…" + text[1 - MAX_ERROR_CHARS :]


def _shortened(part: str) -> str:
    if len(part) <= _LONGEST_MESSAGE:
        return part
    return f"{part[: _LONGEST_MESSAGE // 2]} … {part[-_LONGEST_MESSAGE // 2 :]}"


def users_frames(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry is not None:
        if is_users_frame(entry.tb_frame):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return entry
