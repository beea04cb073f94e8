"""A job as a node holds it: a definition, with its owner and where it stands."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from ..models import JobStatus
from ..timing.calendars import Calendar, calendar_of
from .definition import Definition


class NewJob(NamedTuple):
    id: str
    tenant: str
    definition: Definition
    paused: bool
    created_at: datetime
    first: datetime
    created_by: str
    traceparent: str | None = None
    is_alert: bool = False


class StoredJob(Struct):
    id: str
    tenant: str
    status: JobStatus  # never CLAIMED or RUNNING, which its fires tell
    version: int
    anchor: datetime  # when its schedule was set
    definition: Definition
    # Why, for each attribute of `definition` whose stored value this release cannot read.
    unreadable: dict[str, str] = {}
    skipped: bool = False  # its `after` has ruled its fire out

    @property
    def finished(self) -> bool:
        return self.status not in ("SCHEDULED", "PAUSED")

    @property
    def paused(self) -> bool:
        return self.status == "PAUSED"

    @property
    def is_follower(self) -> bool:
        return self.definition.after is not None or "after" in self.unreadable

    def calendar(self, *, past: bool = False) -> Calendar | None:
        """None for a one-off, and for a schedule that cannot be read."""
        if "schedule" in self.unreadable or not self.definition.schedule.recurring:
            return None
        return calendar_of(self.definition.schedule, self.anchor, self.id, past=past)
