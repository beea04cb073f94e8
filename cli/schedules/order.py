"""Puts the jobs of a file in an order in which each comes after those that it follows."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from ...domain.jobs.predecessors import check_after
from ...domain.requests import JobRequest
from .entries import Entry
from .source import Source

_MOST_NAMED = 8


def followed(request: JobRequest) -> list[str]:
    """The names and ids in a valid request's `after`."""
    return check_after(request.after).jobs if request.after else []


def in_order(source: Source, jobs: list[Entry[JobRequest]]) -> list[Entry[JobRequest]]:
    """Notes a cycle as a mistake. A file without `after` keeps its order."""
    by_name = {job.name: job for job in jobs}
    sorter = TopologicalSorter[str](dict.fromkeys(by_name, ()))
    for job in jobs:
        sorter.add(job.name, *(name for name in followed(job.request) if name in by_name))
    try:
        return [by_name[name] for name in sorter.static_order()]
    except CycleError as error:
        names = [f"`{name}`" for name in reversed(error.args[1])]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 2 : -1] = ["…"]
        mistake = f"`after` makes a cycle, so none of these could start: {' follows '.join(names)}"
        source.mistake(*by_name[error.args[1][0]].explain(mistake, "after"))
        return jobs


def with_predecessors(names: Iterable[str], requests: Mapping[str, JobRequest]) -> set[str]:
    """These, and all the `requests` that must come before them."""
    found, left = set(), list(names)
    while left:
        if (name := left.pop()) in requests and name not in found:
            found.add(name)
            left += followed(requests[name])
    return found
