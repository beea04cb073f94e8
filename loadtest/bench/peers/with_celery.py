"""Celery on Redis, both with their defaults: prefork, early acks, no results and no fsync.

`redis PORT DIRECTORY` becomes the server, and `work PORT` a worker. `produce PORT FIRST COUNT RATE`
calls `delay` for each number, RATE times a second, or with 0 as fast as it can.
"""

import os
import signal
import sys
import time

from celery import Celery, signals

from loadtest.bench.records import CREATED, READY, BlockingRecorder, announce_start


def main(command: str, port: str, *rest: str) -> None:
    if command == "redis":
        options = ["--bind", "127.0.0.1", "--port", port, "--dir", rest[0]]
        os.execvp("redis-server", ["redis-server", *options])
    app, started = Celery(broker=f"redis://127.0.0.1:{port}"), BlockingRecorder()

    def noop(number: int) -> None:
        started.note(number)

    task = app.task(noop, name="noop")
    if command == "work":
        signals.worker_ready.connect(
            lambda **_: os.write(1, f"{READY} noop\n".encode()), weak=False
        )
        app.worker_main(["worker"])
        return
    first, count, rate = map(int, rest)
    created = BlockingRecorder(CREATED)
    task.delay(-1)  # the first call connects
    start = announce_start()
    time.sleep(max(0, start - time.time() + 0.001))
    for index in range(count):
        if rate:
            time.sleep(max(0, start + index / rate - time.time()))
        created.note(first + index)
        task.delay(first + index)
    signal.pause()  # the meter has yet to read this process


if __name__ == "__main__":
    main(*sys.argv[1:])
