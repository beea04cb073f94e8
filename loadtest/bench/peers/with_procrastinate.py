"""Procrastinate with an async task, many of them at once, and a short polling interval."""

from datetime import UTC, datetime

from procrastinate import App, PsycopgConnector

from loadtest.bench.peers.program import run
from loadtest.bench.records import READY, Recorder

_POLL_SECONDS = 0.05


def _app(url: str) -> App:
    app, recorder = App(connector=PsycopgConnector(conninfo=url, max_size=10)), Recorder()

    async def noop(number: int) -> None:
        recorder.note(number)

    app.task(name="noop")(noop)
    return app


async def load(url: str, count: int, start: float) -> float:
    async with _app(url).open_async() as app:
        await app.schema_manager.apply_schema_async()
        task = app.configure_task("noop", schedule_at=datetime.fromtimestamp(start, UTC))
        await task.batch_defer_async(*({"number": number} for number in range(count)))
    return start


async def work(url: str, concurrency: int) -> None:
    async with _app(url).open_async() as app:
        print(READY, "noop")
        await app.run_worker_async(
            concurrency=concurrency,
            fetch_job_polling_interval=_POLL_SECONDS,
            install_signal_handlers=False,
        )


if __name__ == "__main__":
    run(load, work)
