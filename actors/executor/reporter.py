"""Tells the ledger how an executor's fires ended, again and again until it has an answer."""

import asyncio
import logging

from ...domain.wire import MAX_MESSAGE_BYTES, Claim, Finish, Release, Report, Verdicts
from .ledger_client import LedgerClient

log = logging.getLogger(__name__)

BATCH = 1000
BUSY_PAUSE = 0.01


class Reporter:
    def __init__(self, ledger: LedgerClient, token: int, known: set[int]) -> None:
        """It takes each fence out of `known` once the ledger has answered for it."""
        self._ledger = ledger
        self._token = token
        self._known = known
        self._reports: list[Report] = []
        self._sent: list[Report] = []
        self._releases: dict[float, list[Claim]] = {}  # by delay
        self._wake = asyncio.Event()

    def finish(self, report: Report) -> None:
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
        count = size = 0
        for report in self._reports[:BATCH]:
            outcome = report.outcome
            # JSON takes up to six bytes for a character.
            size += 200 + 6 * (len(outcome.result or "") + len(outcome.error or ""))
            if size > MAX_MESSAGE_BYTES:
                break
            count += 1
        if not count:
            return 0
        reports, self._reports = self._reports[:count], self._reports[count:]
        self._sent = reports
        verdicts = await self._ledger.insist("finish", Finish(reports))
        self._sent = []
        if verdicts.refused:
            log.warning(
                "%d results were not recorded now: they had been already, or the lease ran out",
                len(verdicts.refused),
            )
        again = self._forget({report.fence for report in reports}, verdicts)
        self._reports += [report for report in reports if report.fence in again] if again else []
        return count - len(again)

    async def _send_releases(self) -> int:
        answered = 0
        for delay, waiting in list(self._releases.items()):
            if claims := waiting[:BATCH]:
                del waiting[:BATCH]
                verdicts = await self._ledger.insist("release", Release(self._token, claims, delay))
                again = self._forget({claim.fence for claim in claims}, verdicts)
                waiting += [claim for claim in claims if claim.fence in again]
                answered += len(claims) - len(again)
        return answered

    def _forget(self, fences: set[int], verdicts: Verdicts) -> set[int]:
        again = set(verdicts.again)
        self._known -= fences - again
        return again
