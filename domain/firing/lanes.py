"""A lane is the fires that wait together. Its key is its four parts, joined by spaces."""

from functools import lru_cache
from typing import NamedTuple

from ..jobs.definition import Definition


class Lane(NamedTuple):
    tenant: str
    task: str
    host: str  # empty for a Python task
    limit: str  # empty without one


def lane_key(tenant: str, job: Definition) -> str:
    return f"{tenant} {job.task} {job.host or ''} {job.limit_name or ''}"


@lru_cache(maxsize=65536)
def lane_of(key: str) -> Lane:
    """A part that a later release has added is ignored."""
    tenant, task, host, limit, *_ = f"{key}   ".split(" ")
    return Lane(tenant, task, host, limit)


def lanes_of_tenant(tenant: str) -> tuple[str, str]:
    """Bounds that enclose the tenant's lane keys and no others."""
    return f"{tenant} ", f"{tenant}!"
