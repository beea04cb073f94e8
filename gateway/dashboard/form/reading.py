"""Turns the controls' texts into the API's own request, which is then checked as any other is."""

import re
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.inspect import StrType

from ....domain.jobs.definition import Definition
from ....domain.jobs.options import OPTIONS
from ....domain.models import WEBHOOK
from ....domain.problems import Invalid, Problem, quoted
from ....domain.reading.decoding import not_json
from ....domain.reading.fields import TOO_DEEP, choices_of, fields_of, read_value
from ....domain.requests import AfterRequest, BackoffRequest, JobRequest
from ....domain.schedule import ScheduleRequest
from ....domain.timing.dialects import split_zone
from .controls import BACKOFF, CONTROLS, KIND_NAMES, SCHEDULE, SCHEDULE_NAMES, Texts
from .texts import meant, on_one_line

# The code of an empty control, whose example stands in for it in the request.
MISSING = "missing"

_NUMBER = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{1,18})?")
_MOST_BAD_LINES = 5
_NEEDED = {
    "delay": "fill in how long to wait, such as `15m`",
    "runAt": "fill in the date and time, or choose another kind of schedule",
    "every": "fill in the interval, such as `90m`",
    "cron": "fill in `cron` with an expression such as `0 8 * * 1-5`",
}


class Reading:
    """What cannot be read goes into `mistakes` and is left out, so that the rest can be checked."""

    def __init__(self, texts: Texts, stored: Definition | None = None) -> None:
        self.mistakes: list[Problem] = []
        self._typed = texts
        self._texts = meant(texts)
        self._stored = stored

    @property
    def is_complete(self) -> bool:
        return all(mistake.code != MISSING for mistake in self.mistakes)

    def request(self, wanted: Collection[str] = CONTROLS) -> JobRequest:
        """With the fields of the `wanted` controls. One that is empty is null: its default."""
        texts, names = self._texts, set(wanted)
        given: dict[str, Any] = {}
        if "kind" in names:
            names |= KIND_NAMES
        names -= {name for name in KIND_NAMES if not CONTROLS[name].counts(texts)}
        if names & {"kind", "type"}:
            given["type"] = self._task()
        for name in ("method", "target", "name", "signingSecret", *(o.field for o in OPTIONS)):
            if name in names:
                given |= self._value(JobRequest, name, texts[name], name)
        for name in ("headers", "labels"):
            if name in names:
                given[name] = self._pairs(name)
        given |= self._content(names)
        if names & SCHEDULE_NAMES and (schedule := self.schedule()):
            given["schedule"] = schedule
        if names & {"after", "afterWhen"}:
            given["after"] = self._after()
        if names & {control.name for control in BACKOFF}:
            given["backoff"] = self._backoff()
        if "paused" in names:
            given["paused"] = bool(texts["paused"])
        return JobRequest(**given)

    def schedule(self) -> ScheduleRequest | None:
        texts, when = dict(self._texts), self._texts["when"]
        if when != "now" and when not in _NEEDED:
            self._note("when", "choose when the job is to run")
            return None
        if when in _NEEDED and not texts[when]:
            self._note(when, _NEEDED[when], MISSING)
            texts[when] = CONTROLS[when].example
        if CONTROLS["timezone"].counts(texts) and not split_zone(texts["cron"])[0]:
            texts["timezone"] = texts["timezone"] or CONTROLS["timezone"].example
        given: dict[str, Any] = {}
        for name, *_ in SCHEDULE:
            if name != "when" and texts[name]:
                given |= self._value(ScheduleRequest, name, texts[name], name)
        return ScheduleRequest(**given)

    def _note(self, field: str, detail: str, code: str | None = None) -> None:
        self.mistakes.append(Invalid(detail, field=field, code=code))

    def _value(
        self, kind: type[Struct], name: str, typed: str | list[str], path: str
    ) -> dict[str, Any]:
        """The keyword argument for that field of `kind`, or none if it has the wrong shape."""
        field = fields_of(kind)[name]
        value: object = typed or None
        takes_text = any(isinstance(choice, StrType) for choice in choices_of(field.shape))
        if isinstance(typed, str) and not takes_text and _NUMBER.fullmatch(typed):
            value = float(typed) if "." in typed else int(typed)
        try:
            return {field.attribute: read_value(Raw(msgspec.json.encode(value)), field.shape, path)}
        except Invalid as problem:
            self._note(path, problem.detail)
            return {}

    def _task(self) -> str:
        if self._texts["kind"] != "task":
            return WEBHOOK
        if (task := self._texts["type"]).lower() not in ("", WEBHOOK):
            return task
        self._note("type", "fill in the name of a worker's task, or choose Webhook", MISSING)
        return CONTROLS["type"].example

    def _content(self, names: Collection[str]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        body = self._texts["body"]
        if "payload" in names:
            text = self._typed["payload"].encode() if self._texts["payload"] else b"null"
            try:
                given["payload"] = msgspec.json.decode(text, type=Raw)
            except msgspec.DecodeError as error:
                self._note("payload", not_json(text, str(error), "the payload").detail)
            except RecursionError:
                self._note("payload", TOO_DEEP)
        if body and self._texts["payload"] not in ("", "null"):
            self._note("body", "a body is sent in place of the payload: empty one of the two")
        elif "body" in names:
            given["body"] = body.replace("\n", self._line_end()) or None
        return given

    def _line_end(self) -> str:
        """A text area has only one kind, so a body keeps the kind that it had."""
        stored = self._stored
        old = msgspec.json.decode(stored.payload) if stored and stored.payload_is_body else ""
        return "\r\n" if 0 < old.count("\r\n") == old.count("\n") else "\n"

    def _pairs(self, name: str) -> dict[str, str]:
        pairs: dict[str, str] = {}
        faults = []
        stored = self._stored.labels if self._stored and name == "labels" else {}
        for number, line in enumerate(self._typed[name].split("\n"), 1):
            key, colon, value = map(str.strip, line.partition(":"))
            if not colon:
                if key:
                    faults.append(f"line {number} needs a colon, as in `key: value`")
            elif key in pairs:
                faults.append(f"line {number} gives {quoted(key)} a second time")
            else:
                is_kept = key in stored and on_one_line(stored[key]) == value
                pairs[key] = stored[key] if is_kept else value
        for fault in faults[:_MOST_BAD_LINES]:
            self._note(name, f"in `{name}`, {fault}")
        return pairs

    def _after(self) -> AfterRequest | None:
        if not (jobs := self._texts["after"].replace(",", " ").split()):
            if CONTROLS["afterWhen"].is_set(self._texts):
                self._note("after", "name the jobs to follow, or set their ending to `succeeded`")
            return None
        given = self._value(AfterRequest, "jobs", jobs, "after")
        when = self._value(AfterRequest, "when", self._texts["afterWhen"], "after.when")
        return AfterRequest(**given, **when) if given else None

    def _backoff(self) -> BackoffRequest:
        given: dict[str, Any] = {}
        for name, *_ in BACKOFF:
            if text := self._texts[name]:
                part = name.removeprefix("backoff").lower()
                given |= self._value(BackoffRequest, part, text, f"backoff.{part}")
        return BackoffRequest(**given)
