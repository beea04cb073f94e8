"""What an edit changes, and what others have changed since its form was opened.

The form carries a mark of what each control held at first. Only the controls that differ from
their marks are saved, so nothing changes by having been shown in a page and sent back.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ....domain.jobs.api_fields import changed_fields, field_name
from ....domain.jobs.definition import Definition
from ....domain.jobs.given import given_in
from ....domain.jobs.job import StoredJob
from ....domain.models import FINISHED, Event, Job
from ....domain.problems import Invalid
from ....domain.requests import JobRequest
from .controls import CONTROLS, KIND_NAMES, SCHEDULE_NAMES, Texts, title
from .texts import meant, of_job

_LONGEST_SHOWN = 200
_MASKED = ("headers", "signingSecret")


class Opened(msgspec.Struct, frozen=True):
    """The job as the form first showed it."""

    version: int
    finished: bool
    last_event: int
    marks: dict[str, str]

    @classmethod
    def of(cls, job: Job, events: Sequence[Event]) -> "Opened":
        last = events[0].event_id if events else 0
        return cls(job.version, job.status in FINISHED, last, _marks(of_job(job)))

    @classmethod
    def read(cls, text: str) -> "Opened":
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError):
            raise Invalid("this form does not say which version it edits: open it again") from None

    def written(self) -> str:
        return msgspec.json.encode(self).decode()

    def touched(self, texts: Texts) -> set[str]:
        marks = _marks(texts)
        return {name for name in CONTROLS if marks.get(name) != self.marks.get(name)}


class Difference(NamedTuple):
    """A control whose value somebody else has changed."""

    name: str
    title: str
    was: str
    now: str  # the same as `was` if the change is in a secret
    clashes: bool  # saving the form would replace it


def merged(
    opened: Opened, mine: Texts, job: Job, events: Sequence[Event]
) -> tuple[Texts, list[Difference]]:
    """The job as it is now with what was typed on top, and what has become of it meanwhile."""
    theirs, kept = of_job(job), opened.touched(mine)
    # Half of one schedule with half of another would be something that neither has asked for.
    if kept & SCHEDULE_NAMES:
        kept |= SCHEDULE_NAMES
    if kept & KIND_NAMES and mine["kind"] != theirs["kind"]:
        kept |= KIND_NAMES
    changed = opened.touched(theirs)
    edited = {
        field for e in events if e.action == "edited" for field in (e.detail or "").split(", ")
    }
    changed |= edited.intersection(_MASKED)
    if "schedule" in edited and not changed & SCHEDULE_NAMES and theirs["delay"]:
        changed.add("delay")  # it was started again
    # What is out of sight in both was typed and set aside, and is still not lost.
    kept |= {name for name, c in CONTROLS.items() if not (c.counts(theirs) or name in changed)}
    texts = {name: (mine if name in kept else theirs)[name] for name in CONTROLS}
    now, wanted = _marks(theirs), _marks(texts)
    return texts, [
        Difference(
            name,
            title(name),
            _shown(opened.marks.get(name, "")),
            _shown(now.get(name, "")),
            wanted.get(name) != now.get(name),
        )
        for name in CONTROLS
        if name in changed
    ]


def titles_of_changes(job: StoredJob, request: JobRequest, new: Definition) -> list[str]:
    fields = changed_fields(job.definition, new)
    fields |= {field_name(name) for name in given_in(request) & job.unreadable.keys()}
    if isinstance(request.paused, bool) and request.paused != job.paused:
        fields.add("paused")
    return sorted(map(title, fields))


def _marks(texts: Texts) -> dict[str, str]:
    return {name: _mark(text) for name, text in meant(texts).items() if text}


def _mark(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return text
    return f"{text[:_LONGEST_SHOWN]}…{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def _shown(mark: str) -> str:
    return mark[: _LONGEST_SHOWN + 1]
