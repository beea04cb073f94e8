"""The form's controls, in the order of the page. Those of plain options follow from `OPTIONS`."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from ....domain.jobs.checks import METHODS
from ....domain.jobs.options import OPTIONS, Option
from ....domain.models import MASK, When
from ....domain.requests import BackoffRequest

Texts = Mapping[str, str]
"""What each control holds, by its name."""

_WEBHOOK = ("webhook",)
_RECURRING = ("every", "cron")
_BACKOFF = BackoffRequest()


class Control(NamedTuple):
    name: str
    label: str
    example: str = ""
    hint: str = ""
    shape: Literal["line", "time", "lines", "select", "radio", "check"] = "line"
    only_for: tuple[str, ...] = ()  # the choices of `kind` or `when` under which it counts
    choices: tuple[str, ...] = ()
    defaults: tuple[str, ...] = ()  # what a job has that was not given a value
    suggestions: str = ""  # the id of a list

    def counts(self, texts: Texts) -> bool:
        return not self.only_for or texts["kind"] in self.only_for or texts["when"] in self.only_for

    def is_set(self, texts: Texts) -> bool:
        return self.counts(texts) and texts[self.name] not in ("", *self.defaults)


def _of_option(option: Option) -> Control:
    defaults = (option.default, option.webhook_default)
    return Control(
        option.field,
        option.label,
        option.default_words or "none",
        option.about + (". For recurring jobs" if option.recurring_only else ""),
        "select" if option.choices else "line",
        choices=option.choices,
        defaults=tuple(str(option.shown(value)) for value in defaults if value is not None),
    )


WORK = (
    Control("kind", "What to run", shape="radio", defaults=_WEBHOOK),
    Control(
        "method", "Method", shape="select", only_for=_WEBHOOK, choices=METHODS, defaults=("POST",)
    ),
    Control("target", "Target URL", "https://example.com/hook", only_for=_WEBHOOK),
    Control("type", "Task name", "generate_report", only_for=("task",), suggestions="tasks"),
    Control("payload", "Payload, as JSON (optional)", '{"report": 7}', shape="lines"),
    Control("name", "Name (optional)", "nightly-report"),
)
REQUEST = (
    Control(
        "headers",
        "Headers, one a line",
        "Authorization: Bearer …",
        f"Saved values are shown as {MASK}. Leave that in place to keep one",
        "lines",
        _WEBHOOK,
    ),
    Control(
        "body", "Body", "a=1&b=2", "Text to send as it is, in place of JSON", "lines", _WEBHOOK
    ),
    Control(
        "signingSecret",
        "Signing secret",
        "whsec_…",
        "Signs this job's requests in place of the tenant's secret",
        only_for=_WEBHOOK,
    ),
)
TIMING = (
    Control("when", "When to run", shape="radio"),
    Control("delay", "Delay", "15m", only_for=("delay",)),
    Control("runAt", "Date and time", "2030-03-01 09:00", shape="time", only_for=("runAt",)),
    Control("every", "Interval", "90m", only_for=("every",)),
    Control("cron", "Cron expression", "0 8 * * 1-5", only_for=("cron",)),
    Control(
        "timezone",
        "Time zone",
        "UTC",
        "The times in this form are read in it",
        only_for=("runAt", *_RECURRING),
        suggestions="zones",
    ),
)
BOUNDS = (
    Control("startAt", "Start", "2030-03-01 09:00", "No fire before this", "time", _RECURRING),
    Control("endAt", "End", "2030-12-31 18:00", "No fire after this", "time", _RECURRING),
    Control("count", "Count", "no end", "Ends after so many occurrences", only_for=_RECURRING),
    Control(
        "jitter", "Jitter", "none", "Puts off each fire by up to this long", only_for=_RECURRING
    ),
)
FOLLOWING = (
    Control(
        "after",
        "Jobs to follow, one a line",
        "export-1",
        "The names or ids of one-offs. They cannot be changed once the job exists",
        "lines",
    ),
    Control(
        "afterWhen",
        "Runs if they have",
        hint="All succeeded, at least one failed, or all finished in any way",
        shape="select",
        choices=get_args(When),
        defaults=("succeeded",),
    ),
)
BACKOFF = tuple(
    Control(name, label, default, hint, defaults=(default,))
    for name, label, default, hint in (
        ("backoffInitial", "First backoff", str(_BACKOFF.initial), "The wait for the first retry"),
        ("backoffFactor", "Backoff factor", f"{_BACKOFF.factor:g}", "By which each wait grows"),
        ("backoffMax", "Longest backoff", str(_BACKOFF.max), "No wait grows beyond this"),
    )
)
MORE = (
    Control("labels", "Labels, one a line", "team: billing", shape="lines"),
    *map(_of_option, OPTIONS),
    *BACKOFF,
)
SCHEDULE = (*TIMING, *BOUNDS)
CONTROLS = {
    control.name: control
    for control in (
        *(*WORK, *REQUEST, *SCHEDULE, *FOLLOWING, *MORE),
        Control("paused", "Paused", shape="check"),
    )
}

SCHEDULE_NAMES = frozenset(control.name for control in SCHEDULE)
# What another choice of `kind` brings into play, or takes out of it.
KIND_NAMES = frozenset({"kind"} | {c.name for c in (*WORK, *REQUEST) if c.only_for})

# For the API's fields that have no control of their own, or one that names only a part.
_TITLES = {"schedule": "Schedule", "backoff": "Backoff", "type": "Task"}


def title(name: str) -> str:
    """Of a control or of a job's field, for use away from the control."""
    return _TITLES.get(name) or CONTROLS[name].label.partition(",")[0].removesuffix(" (optional)")
