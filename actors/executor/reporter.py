"""Tells the ledger how an executor's fires ended, again and again until it has an answer."""

import asyncio
import logging

from msgspec import json, structs

from ...domain.firing.notes import cut_to, size_of
from ...domain.wire import Claim, Finish, Note, Release, Report, Verdicts
from .ledger_client import ENVELOPE_BYTES, LedgerClient

log = logging.getLogger(__name__)

BATCH = 1000
BUSY_PAUSE = 0.01
# No less than what a claim takes in a request.
_CLAIM_BYTES = 100


class Reporter:
    def __init__(self, ledger: LedgerClient, token: int, known: set[int]) -> None:
        """It takes each fence out of `known` once the ledger has answered for it."""
        self._ledger = ledger
        self._token = token
        self._known = known
        self._reports: list[Report] = []
        self._sent: list[Report] = []
        self._notes: dict[int, Note] = {}  # by fence, until its report is answered
        self._releases: dict[float, list[Claim]] = {}  # by delay
        self._wake = asyncio.Event()

    @property
    def batch(self) -> int:
        """How many claims a request to the ledger may name."""
        return max(1, min(BATCH, (self._ledger.room - ENVELOPE_BYTES) // _CLAIM_BYTES))

    def finish(self, report: Report, note: Note | None) -> None:
        if note:
            self._notes[report.fence] = note
        self._reports.append(report)
        self._wake.set()

    def release(self, claim: Claim, delay: float = 0.0) -> None:
        self._releases.setdefault(delay, []).append(claim)
        self._wake.set()

    def unanswered(self) -> dict[int, Report]:
        """By fence."""
        return {report.fence: report for report in self._sent + self._reports}

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            answered = await self._send_reports() + await self._send_releases()
            if self._reports or any(self._releases.values()):
                if not answered:
                    await asyncio.sleep(BUSY_PAUSE)
                self._wake.set()

    async def _send_reports(self) -> int:
        if not self._reports:
            return 0
        count, room = 0, self._ledger.room - ENVELOPE_BYTES
        left = room
        for report in self._reports[:BATCH]:
            outcome = report.outcome
            texts = (outcome.result or "", outcome.error or "", outcome.error_code or "")
            # JSON takes up to six bytes for a character.
            left -= 200 + 6 * sum(map(len, texts))
            if note := self._notes.get(report.fence):
                left -= size_of(note)
            if left < 0:
                break
            count += 1
        reports = self._reports[:count] or [_cut_to(room, self._reports[0])]
        del self._reports[: len(reports)]
        self._sent = reports
        notes = [self._notes.pop(r.fence) for r in reports if r.fence in self._notes]
        request = Finish(reports, notes)
        if notes and not count and len(json.encode(request)) > self._ledger.room:
            # A result is never cut to make room for a log.
            if self._ledger.takes_notes:
                await self._ledger.note([cut_to(room, notes.pop())])
            request = Finish(reports)
        verdicts = await self._ledger.insist("finish", request)
        self._sent = []
        if verdicts.refused:
            log.warning(
                "%d results were not recorded now: they had been already, or the lease ran out",
                len(verdicts.refused),
            )
        again = self._forget({report.fence for report in reports}, verdicts)
        self._reports += [report for report in reports if report.fence in again] if again else []
        self._notes |= {note.fence: note for note in notes if note.fence in again}
        return len(reports) - len(again)

    async def _send_releases(self) -> int:
        answered = 0
        for delay, waiting in list(self._releases.items()):
            if claims := waiting[: self.batch]:
                del waiting[: len(claims)]
                verdicts = await self._ledger.insist("release", Release(self._token, claims, delay))
                again = self._forget({claim.fence for claim in claims}, verdicts)
                waiting += [claim for claim in claims if claim.fence in again]
                answered += len(claims) - len(again)
        return answered

    def _forget(self, fences: set[int], verdicts: Verdicts) -> set[int]:
        again = set(verdicts.again)
        self._known -= fences - again
        return again


def _cut_to(room: int, report: Report) -> Report:
    """The report, with as much of its result and error as a small `max_payload` has room for."""
    outcome = report.outcome
    result, error = outcome.result or "", outcome.error or ""
    keep = max(len(result), len(error))
    while keep and len(json.encode(report)) > room:
        keep = keep * 3 // 4
        if len(result) > keep:
            start = json.encode(result[:keep]).decode()
            outcome = structs.replace(outcome, result=start, result_truncated=True)
        if len(error) > keep:
            ends = f"{error[: keep // 2]}\n[cut]\n{error[len(error) - keep // 2 :]}"
            outcome = structs.replace(outcome, error=ends)
        report = structs.replace(report, outcome=outcome)
    return report
