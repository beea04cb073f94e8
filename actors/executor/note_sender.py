"""Sends the progress and logs of running attempts to the ledger, at a bounded rate.

When more has changed than a round may carry, the attempts take turns. Nothing queues up: what a
round does not deliver is still a change in the next. An attempt's last note goes with its report.
"""

import asyncio
from collections.abc import Callable, Mapping
from operator import attrgetter

from ...domain.firing.notes import Notes, cut_to, size_of
from ...domain.wire import Note
from .attempts import Run
from .ledger_client import ENVELOPE_BYTES, LedgerClient

# Seconds between rounds, and the most that one carries.
INTERVAL = 0.5
ROUND_BYTES = 256 * 1024
ROUND_NOTES = 100


class NoteSender:
    def __init__(self, runs: Callable[[], Mapping[int, Run]]) -> None:
        self._runs = runs
        self._round = 0

    async def run(self, ledger: LedgerClient) -> None:
        """Also in the thread of a voucher, while the executor's own loop is blocked."""
        while True:
            await asyncio.sleep(INTERVAL)
            if ledger.takes_notes and (taken := self._take(ledger.room - ENVELOPE_BYTES)):
                stored = await ledger.note([note for _, note in taken])
                for notes, note in taken:
                    if note.fence in stored:
                        notes.confirm(note)

    def _take(self, room: int) -> list[tuple[Notes, Note]]:
        runs = list(self._runs().values())
        changed = [notes for run in runs if (notes := run.attempt.notes) and notes.changed]
        self._round += 1
        # Newcomers go to the back, or a stream of short attempts would keep a long one waiting.
        for notes in changed:
            notes.turn = notes.turn or self._round
        left = room = min(room, ROUND_BYTES)
        taken = []
        for notes in sorted(changed, key=attrgetter("turn"))[:ROUND_NOTES]:
            note = cut_to(room, notes.note())
            left -= size_of(note)
            if left < 0:
                break
            notes.turn = self._round + 1
            taken.append((notes, note))
        return taken
