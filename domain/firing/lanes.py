"""A lane is the fires that are alike in all that can make them wait.

Its key is its parts, joined by spaces. The last three are left out if none of them is set.
"""

from functools import lru_cache
from typing import NamedTuple

from ..jobs.definition import Definition

# Kinds of lane. No hold stops an alert's message. The others go by the size of the payload.
ALERT, LARGE, HUGE = "alert", "large", "huge"
LARGE_FROM, HUGE_FROM = 8192, 65536
# The most that a payload of the kind can have, in units of 64 KiB.
BULK_OF = {LARGE: 1, HUGE: 4}


class Lane(NamedTuple):
    tenant: str
    task: str
    host: str  # empty for a Python task
    limit: str  # empty without one
    priority: int
    kind: str  # empty for an ordinary one
    key: str  # `limitKey`, with its spaces escaped


def lane_key(tenant: str, job: Definition, *, is_alert: bool = False) -> str:
    lane = f"{tenant} {job.task} {job.host or ''} {job.limit_name or ''}"
    size = len(job.payload)
    if not (is_alert or size > LARGE_FROM or job.priority or job.limit_key):
        return lane
    kind = ALERT if is_alert else HUGE if size > HUGE_FROM else LARGE if size > LARGE_FROM else ""
    key = (job.limit_key or "").replace("%", "%25").replace(" ", "%20")
    return f"{lane} {job.priority} {kind} {key}"


@lru_cache(maxsize=65536)
def lane_of(key: str) -> Lane:
    """A part that a later release has added is ignored."""
    tenant, task, host, limit, priority, kind, limit_key, *_ = f"{key}      ".split(" ")
    rank = int(priority) if priority.removeprefix("-").isdecimal() else 0
    return Lane(tenant, task, host, limit, rank, kind, limit_key)


def lanes_of_tenant(tenant: str) -> tuple[str, str]:
    """Bounds that enclose the tenant's lane keys and no others."""
    return f"{tenant} ", f"{tenant}!"
