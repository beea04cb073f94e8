"""Splits any number of jobs into batches that a gateway takes."""

from collections.abc import Callable, Iterable, Iterator
from operator import gt
from typing import TypeVar

from ..domain.requests import MAX_BATCH

T = TypeVar("T")

# Below the 1 MB that nginx passes on by default. A gateway itself takes more.
BATCH_BYTES = 900_000


def in_batches(jobs: Iterable[T], *bounds: tuple[Callable[[T], int], int]) -> Iterator[list[T]]:
    """A bound is a measure of one job, and the most that the jobs of a batch have together.

    A job that is over a bound by itself goes alone, for the gateway to judge.
    """
    batch: list[T] = []
    room: list[int] = []
    for job in jobs:
        needs = [measure(job) for measure, _ in bounds]
        if batch and (len(batch) == MAX_BATCH or any(map(gt, needs, room))):
            yield batch
            batch = []
        if not batch:
            room = [most for _, most in bounds]
        batch.append(job)
        room = [left - need for left, need in zip(room, needs, strict=True)]
    if batch:
        yield batch
