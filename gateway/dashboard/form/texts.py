"""What the controls hold: as it was posted, or as it stands for a stored job."""

import re
from datetime import datetime

from ....domain.jobs.options import OPTIONS
from ....domain.models import WEBHOOK, Job
from ....domain.schedule import Schedule
from ....domain.timing.times import parse_as_typed
from ....domain.timing.zones import to_instant, zone
from ..visit import Fields
from .controls import CONTROLS, Texts

# The choice under "When" that leaves alone a schedule which this node cannot read.
AS_STORED = "stored"

_LINE_END = re.compile("\r\n?|\n")


def posted(fields: Fields) -> Texts:
    return _as_a_browser_keeps({name: fields.as_typed(name) for name in CONTROLS})


def of_job(job: Job) -> Texts:
    values = {
        "kind": "webhook" if job.type == WEBHOOK else "task",
        "method": job.method,
        "target": job.target,
        "type": None if job.type == WEBHOOK else job.type,
        # As it is stored: indenting it would change the bytes that are sent and signed.
        "payload": None if (payload := bytes(job.payload)) == b"null" else payload.decode(),
        "name": job.name,
        "headers": _lines(job.headers),
        "body": job.body,
        "signingSecret": job.signing_secret,
        **({"when": AS_STORED} if "schedule" in job.unreadable else _of_schedule(job.schedule)),
        "after": job.after and "\n".join(job.after.jobs),
        "afterWhen": job.after and job.after.when,
        "labels": _lines(job.labels),
        **{option.field: getattr(job, option.name) for option in OPTIONS},
        "backoffInitial": job.backoff.initial,
        "backoffFactor": repr(job.backoff.factor).removesuffix(".0"),
        "backoffMax": job.backoff.max,
        "paused": "on" if job.paused else None,
    }
    return _as_a_browser_keeps(
        {name: "" if (value := values.get(name)) is None else str(value) for name in CONTROLS}
    )


def meant(texts: Texts) -> Texts:
    """Without what is out of sight, or the spaces around anything but a body."""
    return {
        name: "" if not CONTROLS[name].counts(texts) else text if name == "body" else text.strip()
        for name, text in texts.items()
    }


def on_one_line(value: str) -> str:
    return _LINE_END.sub(r"\\n", value)


def _as_a_browser_keeps(texts: Texts) -> Texts:
    """So that a control which nobody touched comes back equal to what was put into it."""
    kept = {}
    for name, text in texts.items():
        control = CONTROLS[name]
        text = _LINE_END.sub("\n" if control.shape == "lines" else "", text)
        if control.shape in ("select", "radio"):
            text = text or next(iter(control.defaults), "")
        kept[name] = text.replace("\0", "\N{REPLACEMENT CHARACTER}")
    return kept


def _lines(pairs: dict[str, str]) -> str:
    return "\n".join(f"{key}: {on_one_line(value)}" for key, value in sorted(pairs.items()))


def _of_schedule(schedule: Schedule) -> dict[str, object]:
    timezone = schedule.timezone or "UTC"
    kinds = {
        "delay": schedule.delay,
        "runAt": _wall_time(schedule.run_at, "UTC"),
        "every": schedule.every,
        "cron": schedule.cron,
    }
    return {
        **kinds,
        "when": next((kind for kind, value in kinds.items() if value is not None), "now"),
        "timezone": timezone if schedule.recurring else "UTC",
        "startAt": _wall_time(schedule.start_at, timezone),
        "endAt": _wall_time(schedule.end_at, timezone),
        "count": schedule.count,
        "jitter": schedule.jitter,
    }


def _wall_time(text: str | None, timezone: str) -> str | None:
    """With its offset only where the clocks show that time twice, and this is the second."""
    if text is None:
        return None
    time: datetime = parse_as_typed(text, "schedule")
    if time.tzinfo:
        local = time.astimezone(tz := zone(timezone))
        wall = local.replace(tzinfo=None)
        time = wall if to_instant(wall, tz) == time else local
    return time.isoformat(" ", "auto" if time.second or time.microsecond else "minutes")
