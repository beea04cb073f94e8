"""Fills templates, and holds the static files. Every value is escaped."""

import hashlib
import secrets
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...domain.ids import BUCKETS
from ...domain.jobs.options import OPTIONS, option_facts
from ...domain.models import RUN_ENDINGS, JobStatus
from ...domain.text import diagnosis, figures, phrases
from ...domain.text.progress_words import progress_words
from ...domain.text.schedule_words import in_words, schedule_words
from ...domain.timing.durations import format_duration
from ...domain.timing.times import format_time
from . import formats
from .visit import address

_PACKAGE = "tickwheel.gateway.dashboard"
_FIRST_STYLES = ("base.css", "parts.css")
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class StaticFile(NamedTuple):
    content: bytes
    media_type: str
    version: str


class Renderer:
    def __init__(self, trace_url: str | None) -> None:
        self.files: dict[str, StaticFile] = {}
        for file in (resources.files(_PACKAGE) / "static").iterdir():
            if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
                content = file.read_bytes()
                version = hashlib.sha256(content).hexdigest()[:12]
                self.files[file.name] = StaticFile(content, media_type, version)
        styles = {name for name in self.files if name.endswith(".css")}

        self._templates = Environment(
            loader=PackageLoader(_PACKAGE),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(
            caps_words=diagnosis.caps_words,
            clock=phrases.clock,
            clocks=formats.clocks,
            counted=phrases.counted,
            distance=figures.distance,
            duration=format_duration,
            gist=phrases.gist,
            in_words=in_words,
            json=formats.json_text,
            measured=figures.measured,
            number=formats.number,
            option_facts=option_facts,
            progress=progress_words,
            prose=formats.prose,
            relative=phrases.relative,
            rfc3339=format_time,
            schedule_words=schedule_words,
            span=phrases.span,
            status=formats.status,
            waiting_reason=diagnosis.waiting_reason,
        )
        self._templates.globals.update(
            address=address,
            static=lambda name: address(f"static/{name}", v=self.files[name].version),
            trace_link=lambda trace_id: trace_url and trace_url.replace("{trace_id}", trace_id),
            once=lambda: secrets.token_hex(8),
            JOB_STATUSES=get_args(JobStatus),
            RUN_ENDINGS=RUN_ENDINGS,
            STYLES=[*_FIRST_STYLES, *sorted(styles - {*_FIRST_STYLES})],
            BUCKETS=BUCKETS,
            OPTIONS=OPTIONS,
        )

    def page(self, template: str, values: Mapping[str, object]) -> bytes:
        text = self._templates.get_template(f"{template}.html").render(values)
        return text.encode(errors="backslashreplace")
