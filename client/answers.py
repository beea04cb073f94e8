"""What a client returns: the API's models, with payloads and results as Python values."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from ..domain import models

if TYPE_CHECKING:

    class Run(models.Run):
        result: Any

    class Job(models.Job):
        payload: Any
        last_run: Run | None
        last_failure: Run | None

else:
    Job, Run = models.Job, models.Run

# With the hook, a number such as 1e999 reads as it does in Python and is no error.
_decoder = msgspec.json.Decoder(float_hook=float)


def decode_payloads(answer: object) -> None:
    """Replaces the JSON text of each payload and result in `answer` with its value."""
    if isinstance(answer, (models.Page, models.Batch)):
        for item in answer.items:
            decode_payloads(item)
    elif isinstance(answer, models.Job):
        answer.payload = _value(answer.payload)
        decode_payloads(answer.last_run)
        decode_payloads(answer.last_failure)
    elif isinstance(answer, models.Run):
        answer.result = _value(answer.result)


def _value(text: msgspec.Raw) -> Any:
    """What Python cannot hold, such as a 5,000-digit integer, stays text and spoils no page."""
    with suppress(msgspec.DecodeError, RecursionError):
        return _decoder.decode(text)
    return text.copy()
