"""The messages between nodes and executors, as JSON.

Released workers must keep working with later nodes. So fields are only ever added, at the end
and with a default, and readers ignore what they do not know.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, json, structs

VERSION = 1

MAX_RESULT_BYTES = 16 * 1024
MAX_ERROR_CHARS = 8 * 1024
MAX_LOG_BYTES = 16 * 1024
MAX_PROGRESS_CHARS = 200
# NATS closes a connection that sends more than 1 MiB at once.
MAX_MESSAGE_BYTES = 512 * 1024

_Count = Annotated[int, Meta(ge=0, le=1 << 62)]


class Webhook(Struct, array_like=True, omit_defaults=True, gc=False):
    target: str
    method: str
    headers: dict[str, str] | None
    payload_is_body: bool = False  # the payload is a JSON string, and its text is to be sent
    signing_secret: str | None = None  # in place of the tenant's


class Fire(Struct, array_like=True, gc=False):
    """A claimed fire, with all that an executor needs to run it."""

    job_id: str
    scheduled_for: datetime
    fence: int
    attempt: int
    losses: int  # earlier attempts whose executor died
    tenant: str
    timeout: float
    payload: Raw
    due_at: datetime
    webhook: Webhook | None = None
    created_by: str | None = None  # the `traceparent` of the request that created the job
    last_attempt: bool = False  # a failure would find no retry left; a node of 0.1.0 never says so


class Fires(Struct):
    """The body of a message on a task's queue."""

    version: int
    fires: list[Fire]


class Claim(Struct, array_like=True, gc=False):
    """Names a fire, and the fence under which it was claimed."""

    job_id: str
    scheduled_for: datetime
    fence: int


class Outcome(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """How an attempt ended."""

    status: Literal["SUCCEEDED", "FAILED", "TIMED_OUT", "CANCELLED"]
    result: str | None = None  # JSON text
    error: str | None = None
    error_code: str | None = None
    retry: bool = True  # false fails the fire for good
    retry_after: float | None = None  # seconds, in place of the backoff
    retry_no_sooner: float | None = None  # seconds, if the backoff is shorter
    lost: bool = False  # the executor went away; this does not use up a retry
    result_truncated: bool = False
    final: bool = False  # the task itself has ruled out a retry, whatever its `error_code`
    snoozed: bool = False  # no failure after all, though a node of 0.1.0 takes it for one


class Report(Claim, gc=False):
    outcome: Outcome


class Note(Claim, gc=False):
    """An attempt's progress, and what it has logged since the last note that was confirmed."""

    serial: _Count  # higher in each later note
    fraction: Annotated[float, Meta(ge=0, le=1)] | None
    message: str | None
    log: str
    log_bytes: _Count  # where `log` ends, in the UTF-8 of all that the attempt has logged


class Start(Struct):
    """Asks to start fires. Asking again with the same `token` gives the same grants."""

    worker_id: str
    token: int
    lease: float
    claims: list[Claim]


class Renew(Struct):
    claims: list[Claim]


class Annotate(Struct):
    notes: list[Note]


class Finish(Struct, omit_defaults=True):
    reports: list[Report]
    notes: list[Note] = []  # the last of those attempts that have any


class Release(Struct):
    """Hands back fires that did not run: claimed ones, and those granted under `token`."""

    token: int
    claims: list[Claim]
    delay: float = 0.0  # seconds before they may be claimed again


class Verdicts(Struct, omit_defaults=True):
    """The ledger's answer, by fence. Whatever is not named was granted or recorded."""

    now: datetime
    refused: list[int] = []  # the fence is not current: forget the fire
    again: list[int] = []  # its row was busy: ask again
    stop: list[int] = []  # start: release it unrun. renew: abort it


class Vouch(Struct):
    """Renews every lease of an executor that cannot ask for that itself."""

    worker_id: str


class Held(Claim, gc=False):
    """An attempt that is running."""

    task: str
    timeout: float
    running_for: float
    aborted: bool


class Vouched(Struct):
    attempts: list[Held]  # a few hundred at most, the most overdue first


class Refusal(Struct):
    """The ledger's answer to a request that it cannot read. Asking again is no use."""

    invalid: str


class Hello(Struct):
    """An executor's heartbeat. No tasks means goodbye."""

    worker_id: str
    tasks: list[str]
    concurrency: int


class Welcome(Struct):
    ledgers: list[str]  # the nodes that can be asked directly
    domain: str = ""  # that of the JetStream which has the queues
    takes_notes: bool = False


def claim_of(fire: Fire | Report) -> Claim:
    return Claim(fire.job_id, fire.scheduled_for, fire.fence)


def bounded(outcome: Outcome) -> Outcome:
    """The outcome with texts that fit a message and that Postgres can store."""
    result, truncated = outcome.result, outcome.result_truncated
    if result is None and outcome.error is None and outcome.error_code is None:
        return outcome
    if result is not None:
        result = storable(result)
        if len(encoded := result.encode()) > MAX_RESULT_BYTES:
            start = encoded[:MAX_RESULT_BYTES].decode(errors="ignore")
            while (excess := len(json.encode(start)) - MAX_RESULT_BYTES) > 0:
                start = start[: -max(1, excess // 6)]
            result, truncated = json.encode(start).decode(), True
    error = outcome.error and storable(outcome.error)
    if error and len(error) > MAX_ERROR_CHARS:
        half = MAX_ERROR_CHARS // 2 - 8
        error = f"{error[:half]}\n[cut]\n{error[-half:]}"
    code = outcome.error_code and storable(outcome.error_code)[:128]
    return structs.replace(
        outcome, result=result, result_truncated=truncated, error=error, error_code=code
    )


def bounded_message(message: str | None) -> str | None:
    """Of progress."""
    message = message and storable(message[: MAX_PROGRESS_CHARS + 1])
    if message and len(message) > MAX_PROGRESS_CHARS:
        return message[: MAX_PROGRESS_CHARS - 1] + "…"
    return message


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()
