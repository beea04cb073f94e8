"""A worker with one task in a thread, in a child process, and in one with a limit."""

from loadtest.bench.records import BlockingRecorder
from tickwheel import Worker

worker = Worker(concurrency=1)
recorder = BlockingRecorder()


def note(number: int) -> None:
    recorder.note(number)


worker.task("thread")(note)
worker.task("process", process=True)(note)
worker.task("limited", process=True, max_memory="1GB")(note)
