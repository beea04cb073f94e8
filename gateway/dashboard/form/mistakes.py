"""Puts each mistake beside the control in which it can be mended, in the form's words."""

import re
from collections.abc import Sequence

from ....domain.models import Job
from ....domain.problems import Problem
from .controls import CONTROLS, Texts
from .reading import MISSING

_PATHS = {
    "schedule": "when",
    "after.when": "afterWhen",
    "backoff.initial": "backoffInitial",
    "backoff.factor": "backoffFactor",
    "backoff.max": "backoffMax",
}
# Advice that only a caller of the API can follow, and what to say in its place.
_REWORDED = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r", or replace that job with PUT$", ", or edit that job"),
        (r"; make it with PUT \S+$", ": make it on the page of limits first"),
        (r"; create it first, or earlier in the batch$", ": create it first"),
        (r"must come before its follower in the batch, and", "is this job's own name, and"),
        (r"put it again with `cron` or `every` in its `schedule`$", "give it a schedule again"),
        # With its `Z`, the time would not be read in the form's zone.
        (r"such as `2027-03-01T09:00:00Z`", "such as `2030-03-01 09:00`"),
        (r"^`(after\.jobs\S*|limitName|target)`: ", ""),
    )
]


def by_control(problems: Sequence[Problem], texts: Texts) -> dict[str, list[str]]:
    """In the order of the page. Those that concern no control come first, under an empty name."""
    found: dict[str, dict[str, None]] = {name: {} for name in ("", *CONTROLS)}
    empty = {problem.field for problem in problems if problem.code == MISSING}
    for problem in problems:
        name = _control_of(problem, texts)
        if name in empty and problem.code != MISSING:
            continue  # it is the stand-in's
        found[name][reworded(problem.detail)] = None
    return {name: list(details) for name, details in found.items() if details}


def reworded(detail: str) -> str:
    for pattern, words in _REWORDED:
        detail = pattern.sub(words, detail)
    return detail


def warnings_of(saved: Job) -> dict[str, list[str]]:
    """For the receipt. The job's page tells by itself of what is unreadable, or has failed."""
    told = ("the stored `", "the job stays FAILED")
    warnings = [reworded(warning) for warning in saved.warnings if not warning.startswith(told)]
    return {"warnings": warnings} if warnings else {}


def _control_of(problem: Problem, texts: Texts) -> str:
    path = "endAt" if problem.code == "never_fires" else problem.field or ""
    name = _PATHS.get(path) or path.removeprefix("schedule.").partition(".")[0]
    if name not in CONTROLS:
        return ""
    if CONTROLS[name].counts(texts):
        return name
    if problem.field and problem.field.startswith("schedule"):
        # Another scheduler's notation can pack one kind of schedule into the field of another.
        return texts["when"] if texts["when"] in CONTROLS else "when"
    return "kind"
