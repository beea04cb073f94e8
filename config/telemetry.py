"""Tracing, set up from the standard `OTEL_*` variables, or else through the program's provider.

Without either, nothing of OpenTelemetry is imported, and nothing here costs time.
"""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from .spans import Spans

log = logging.getLogger(__name__)

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")

_spans: "Spans | None" = None
_users = 0


@contextmanager
def tracing(service_name: str) -> Iterator[None]:
    """Exports spans until the block ends, then flushes. Blocks that overlap share one exporter."""
    global _spans, _users
    if _users == 0 and _exporter_is_set():
        from .spans import ExportingProvider, Spans

        _spans = Spans(ExportingProvider(service_name))
    _users += 1
    try:
        yield
    finally:
        _users -= 1
        if _users == 0 and _spans is not None:
            closing, _spans = _spans, None
            closing.close()


def active_spans() -> "Spans | None":
    """What makes spans, or None while tracing is off."""
    global _spans
    # Looked for this late, since a program may set its provider in a start-up hook.
    if _spans is None and _users and (provider := _programs_provider()):
        from .spans import Spans

        _spans = Spans(provider)
    return _spans


def request_span(name: str, incoming_traceparent: str | None) -> AbstractContextManager[str | None]:
    """A span for an API request. Gives the `traceparent` to store with the jobs that it creates.

    While tracing is off, that is the incoming one. A malformed one counts as none.
    """
    incoming = (incoming_traceparent or "").strip().lower()
    parent = incoming if _TRACEPARENT.fullmatch(incoming) else None
    return nullcontext(parent) if _spans is None else _spans.request(name, parent)


def _exporter_is_set() -> bool:
    exporters = _variable("TRACES_EXPORTER")
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if _switched_off() or not (exporters or endpoint):
        return False
    if exporters and "otlp" not in map(str.strip, exporters.split(",")):
        obstacle = "only OTLP. Set OTEL_TRACES_EXPORTER=otlp"
    elif protocol not in ("", "http/protobuf"):
        obstacle = (
            "only over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
            " and use the collector's HTTP port (4318)"
        )
    else:
        return True
    if _programs_provider() is None:
        log.warning("Tracing is off: Tickwheel exports %s", obstacle)
    return False


def _programs_provider() -> "TracerProvider | None":
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    from .spans import ExportingProvider

    # Ours stays the global one after it was shut down.
    return None if isinstance(provider, ExportingProvider) or _switched_off() else provider


def _switched_off() -> bool:
    return _variable("SDK_DISABLED") == "true" or _variable("TRACES_EXPORTER") == "none"


def _variable(*names: str) -> str:
    """The first of these `OTEL_*` variables that is set."""
    values = (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)
    return next(filter(None, values), "")
