"""What tasks that log without end cost, and notes on a server with small messages."""

import asyncio
import tracemalloc
from types import SimpleNamespace

from msgspec import json

from tests.support.attempts import an_attempt
from tests.support.installation import eventually
from tests.support.notes import latest_run
from tickwheel.actors.executor import note_sender
from tickwheel.actors.executor.note_sender import ROUND_BYTES, ROUND_NOTES, NoteSender
from tickwheel.cli.embedded import NatsServer
from tickwheel.domain.wire import MAX_LOG_BYTES, Outcome


async def rounds_of(attempts, text, count, monkeypatch):
    """Each attempt logs `text` before each round."""
    monkeypatch.setattr(note_sender, "INTERVAL", 0)
    rounds = []

    def chatter():
        for attempt in attempts:
            attempt.open_notes().add_log(text)

    async def note(notes):
        rounds.append(notes)
        chatter()
        if len(rounds) == count:
            sending.cancel()
        return {note.fence for note in notes}

    chatter()
    sender = NoteSender(lambda: {n: SimpleNamespace(attempt=a) for n, a in enumerate(attempts)})
    ledger = SimpleNamespace(takes_notes=True, room=1 << 20, note=note)
    sending = asyncio.create_task(sender.run(ledger))
    await asyncio.wait([sending])
    return rounds


async def test_a_round_is_bounded_and_every_attempt_gets_its_turn(monkeypatch):
    attempts = [an_attempt(fence=n) for n in range(150)]
    rounds = await rounds_of(attempts, "x" * 50_000, 10, monkeypatch)
    assert max(len(json.encode(notes)) for notes in rounds) <= ROUND_BYTES
    assert sorted(note.fence for notes in rounds for note in notes) == list(range(150))

    rounds = await rounds_of([an_attempt(fence=n) for n in range(150)], "x", 2, monkeypatch)
    assert list(map(len, rounds)) == [ROUND_NOTES] * 2


async def test_newcomers_do_not_keep_a_long_attempt_waiting(monkeypatch):
    class Churn(list):
        def __iter__(self):
            for attempt in (new := [an_attempt(fence=n) for n in range(1, 200)]):
                attempt.open_notes().add_log("x")
            return iter([*new, self[0]])

    rounds = await rounds_of(Churn([an_attempt(fence=0)]), "x", 6, monkeypatch)
    assert sum(note.fence == 0 for notes in rounds for note in notes) >= 2


async def test_what_is_confirmed_is_not_sent_again(monkeypatch):
    rounds = await rounds_of([an_attempt()], "é\n", 3, monkeypatch)
    assert [(note.log, note.log_bytes) for (note,) in rounds] == [("é\n", n) for n in (3, 6, 9)]


def test_a_log_that_nobody_takes_does_not_grow():
    notes = an_attempt().open_notes()
    tracemalloc.start()
    for _ in range(10_000):
        notes.add_log("x" * 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000
    assert len(notes.note().log) == MAX_LOG_BYTES


async def test_a_small_max_payload_shortens_the_log_and_never_the_result(idle, tmp_path, caplog):
    result, go = "r" * 3000, asyncio.Event()

    async def task(attempt):
        attempt.open_notes().add_log("\x01é" * 9000 + "running")
        await go.wait()
        attempt.open_notes().add_log("\x01é" * 9000 + "ended")
        return Outcome("SUCCEEDED", f'"{result}"')

    server = NatsServer(tmp_path)
    server.config = "max_payload: 4096"
    with server:
        await idle.start_node(nats_url=server.url)
        executor = await idle.executor({"t": task}, nats_url=server.url)
        job = await idle.create(type="t")
        await latest_run(idle, job, "running")
        go.set()
        run = (await idle.finished(job))["lastRun"]
        await executor.stop()
        await idle.stop_nodes()

    assert (run["result"], run["log"][-6:]) == (result, "éended")
    assert "max_payload" not in caplog.text


async def test_a_note_that_cannot_be_read_does_not_cost_the_outcome(tw):
    async def task(attempt):
        attempt.open_notes().set_progress(7.0, None)
        return Outcome("SUCCEEDED")

    await tw.executor({"t": task})
    await tw.create(type="t")
    (run,) = await eventually(lambda: tw.all("/v1/runs", status="SUCCEEDED"))
    assert run["progress"] is None
