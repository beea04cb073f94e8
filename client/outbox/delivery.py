"""Sends a page of rows, and records what became of each."""

import logging
import threading
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import DecodeError, Raw, Struct, json

from ...config.outage import Outage
from ...domain.models import Batch, Job
from ...domain.text.printable import printable
from ..blocking_client import KEPT_CONNECTIONS, Client
from ..calls import Call, Response
from ..errors import TickwheelError
from .table import NAME, Row, Table

log = logging.getLogger("tickwheel.outbox")

AT_ONCE = KEPT_CONNECTIONS
# Short, so that a request to a node that froze is soon repeated at another.
TIMEOUT = 5.0
BYTES_A_SECOND = 20_000
SOON = 2.0
LONGEST_WAIT = 300.0


class _After(Struct):
    jobs: list[str]


class _Outline(Struct):
    """Of a job or a batch."""

    after: _After | None = None
    jobs: list["_Outline"] = []

    @property
    def follows(self) -> set[str]:
        after = (self.jobs[0] if self.jobs else self).after
        return {name.strip() for name in after.jobs} if after else set()


class Setback(NamedTuple):
    error: str
    wait: float | None
    """Seconds to the next try, or None if there is to be none."""
    refused: bool = False


class Delivery:
    """Rows go side by side, but each after the earlier ones whose names it uses."""

    def __init__(self, table: Table, client: Client, rows: list[Row], outage: Outage) -> None:
        self._table, self._client, self._rows, self._outage = table, client, rows, outage
        self._outlines = {row.id: _outline(row) for row in rows}
        self._ended = {row.id: threading.Event() for row in rows}
        self._outcomes: dict[int, Setback | None] = {}
        self._crash: Exception | None = None
        self.interrupted = False
        """Tickwheel takes no requests at present, so the rest were not tried."""

    def run(self, at_once: int = AT_ONCE) -> list[int]:
        """Gives the rows that were not tried."""
        turns = iter(self._turns())

        def work() -> None:
            for row, earlier in turns:
                try:
                    self._take_turn(row, earlier)
                except Exception as error:
                    self._crash, self.interrupted = error, True
                finally:
                    self._ended[row.id].set()

        # Not a ThreadPoolExecutor: that refuses work as the process exits, and holds up the exit.
        helpers = []
        with suppress(RuntimeError):  # no thread can start, so this one does it all
            for _ in range(min(at_once, len(self._rows)) - 1):
                helper = threading.Thread(target=work, name="tickwheel-outbox-send", daemon=True)
                helper.start()
                helpers.append(helper)
        work()
        for helper in helpers:
            helper.join()
        self._record()
        if self._crash:
            raise self._crash
        return [row.id for row in self._rows if row.id not in self._outcomes]

    def _turns(self) -> list[tuple[Row, list[int]]]:
        """Each row, with the rows that must go before it."""
        followed = {name for outline in self._outlines.values() for name in outline.follows}
        elsewhere = self._table.first_unsent(followed, self._ended.keys()) if followed else {}
        by_name: dict[str | None, int] = {}
        by_key: dict[str, int] = {}
        turns = []
        for row in self._rows:
            follows = self._outlines[row.id].follows
            earlier = [by_name.get(name) for name in (*follows, row.name) if name]
            earlier += [by_key.get(row.idempotency_key), *map(elsewhere.get, follows)]
            turns.append((row, [other for other in earlier if other and other < row.id]))
            by_name[row.name] = by_key[row.idempotency_key] = row.id
        return turns

    def _take_turn(self, row: Row, earlier: list[int]) -> None:
        for other in earlier:
            if other in self._ended:
                self._ended[other].wait()
        if self.interrupted:
            return
        if all(map(self._is_settled, earlier)):
            self._outcomes[row.id] = self._send(row)
        else:
            self._outcomes[row.id] = Setback("it waits for an earlier row", SOON)

    def _is_settled(self, row_id: int) -> bool:
        setback = self._outcomes.get(row_id)
        return row_id in self._outcomes and (setback is None or setback.wait is None)

    def _send(self, row: Row) -> Setback | None:
        path, answer = ("/batch", Batch) if self._outlines[row.id].jobs else ("", Job)
        call: Call[Any] = Call(
            "POST", f"/v1/jobs{path}", answer, Raw(row.request), idempotency_key=row.idempotency_key
        )
        try:
            tries = self._client._tries(call)
            request = tries.request._replace(timeout=TIMEOUT + len(row.request) // BYTES_A_SECOND)
            if row.traceparent:
                request.headers["traceparent"] = row.traceparent
            reply = self._client._send(request)
            if not (isinstance(reply, Response) and reply.succeeded):
                raise tries.error(reply)
            tries.value(reply)  # another server's 200 must not pass for a job
        except TickwheelError as error:
            return self._setback(row, error)
        return None

    def _setback(self, row: Row, error: TickwheelError) -> Setback | None:
        cause = printable(f"{error.code}: {error.detail}")
        what = f"row {row.id} of {NAME} (task `{printable(row.task)}`)"
        if error.code == "idempotency_key_reused" and row.timed:
            # Two equal calls with a `delay` differ in their times, and the first one counts.
            key = printable(row.idempotency_key)
            log.warning("Dropped %s as a repeat: its idempotency key `%s` is in use", what, key)
            return None
        if _is_lasting(error):
            log.error("Tickwheel refused %s, which is kept: %s", what, cause)
            return Setback(cause, None)
        if error.code in ("job_quota", "internal_error"):
            if not row.refusals:
                log.error("Tickwheel refused %s, which will be tried again: %s", what, cause)
            return Setback(cause, min(SOON * 2 ** min(row.refusals, 10), LONGEST_WAIT), True)
        self.interrupted = True
        self._outage.report(f"Jobs wait in the outbox: {cause}")
        return Setback(cause, SOON)

    def _record(self) -> None:
        alike = defaultdict(list)
        for row_id, outcome in self._outcomes.items():
            alike[outcome].append(row_id)
        if sent := alike.pop(None, None):
            self._table.remove(sent)
            if not self.interrupted:
                self._outage.end("The outbox is being sent again")
        for setback, ids in alike.items():
            assert setback is not None
            if setback.wait is None:
                self._table.keep(ids, setback.error)
            else:
                self._table.postpone(ids, setback.error, setback.wait, setback.refused)


def report_failure(outage: Outage, error: Exception) -> None:
    """Most are the database's, whose libraries add the statement in further lines."""
    cause = printable(str(error).partition("\n")[0])
    outage.report(f"Jobs wait in the outbox: {type(error).__name__}: {cause}")


def _is_lasting(error: TickwheelError) -> bool:
    """Whether the request is to blame, and not the key, the URL or the moment."""
    if error.code == "unexpected_answer":
        return error.status == 413  # a proxy's limit
    return error.code in ("task_not_allowed", "invalid") or error.status in (400, 409, 413, 422)


def _outline(row: Row) -> _Outline:
    try:
        return json.decode(row.request, type=_Outline)
    except DecodeError:  # it was edited by hand, and the server will say what is wrong
        return _Outline()
