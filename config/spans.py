"""The OpenTelemetry SDK with its OTLP exporter. Imported only when tracing is on."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, SpanKind, TraceFlags
from opentelemetry.util.types import Attributes

from ..domain.problems import Problem

# The SDK's own 2,048 would drop most of the spans of a burst of fires.
QUEUE_SIZE = 65_536
FLUSH_TIMEOUT = 5.0

_chosen_ids: ContextVar[tuple[int, int] | None] = ContextVar("chosen_ids", default=None)


class ExportingProvider(TracerProvider):
    """Tickwheel's own, which sends spans where the `OTEL_*` variables say."""

    def __init__(self, service_name: str) -> None:
        named = OTELResourceDetector().detect().attributes.get(SERVICE_NAME)
        super().__init__(
            resource=Resource.create({SERVICE_NAME: named or service_name}), shutdown_on_exit=False
        )
        queue_size = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else QUEUE_SIZE
        self.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), queue_size))
        # Tasks' own spans are exported too, unless the program has a provider for them.
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self)


class Spans:
    """Makes spans. Parents and links are given as valid `traceparent` texts."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("tickwheel")
        if isinstance(self._tracer, Tracer):
            self._tracer.id_generator = _Ids()

    def close(self) -> None:
        """Flushes. A collector that is away delays the exit only briefly."""
        provider = self._provider
        if not isinstance(provider, TracerProvider):
            return
        # A program's own provider outlives the worker.
        end = provider.shutdown if isinstance(provider, ExportingProvider) else provider.force_flush
        flush = threading.Thread(target=end, daemon=True)
        flush.start()
        flush.join(FLUSH_TIMEOUT)

    @contextmanager
    def request(self, name: str, parent: str | None) -> Iterator[str | None]:
        span = self._tracer.start_span(name, _under(parent), SpanKind.SERVER)
        with _made_current(span):
            try:
                yield self.current_traceparent()
            except Exception as error:
                # A refusal is the caller's fault, not a failure of the server.
                if not isinstance(error, Problem) or error.status >= 500:
                    span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
            finally:
                span.end()

    def root(self, trace_id: str, span_id: str) -> str:
        """The `traceparent` of a root span, sampled as every process with this sampler would."""
        sampled = True
        if isinstance(self._tracer, Tracer):
            verdict = self._tracer.sampler.should_sample(Context(), int(trace_id, 16), "")
            sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
        return f"00-{trace_id}-{span_id}-{sampled:02x}"

    def record_root(
        self, name: str, root: str, link: str | None, attributes: Attributes, start: int, end: int
    ) -> None:
        """Records a span that is already over, under the ids in `root`. Times are nanoseconds."""
        if not isinstance(self._tracer, Tracer):
            return  # only the SDK's tracer lets its ids be chosen
        ids = _span_context(root)
        token = _chosen_ids.set((ids.trace_id, ids.span_id))
        try:
            self._tracer.start_span(
                name, Context(), SpanKind.INTERNAL, attributes, _links(link), start
            ).end(end)
        finally:
            _chosen_ids.reset(token)

    @contextmanager
    def child(
        self, name: str, parent: str, link: str | None, attributes: Attributes, start: int
    ) -> Iterator[Span]:
        """A span that is current within the block. The caller ends it."""
        span = self._tracer.start_span(
            name, _under(parent), SpanKind.CONSUMER, attributes, _links(link), start
        )
        with _made_current(span):
            yield span

    @staticmethod
    def mark_failed(span: Span, description: str) -> None:
        # Protobuf refuses lone surrogates, and would lose the whole batch over one.
        span.set_status(trace.StatusCode.ERROR, description.encode(errors="replace").decode())

    @staticmethod
    def current_traceparent() -> str | None:
        ids = trace.get_current_span().get_span_context()
        if not ids.is_valid:
            return None
        return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


class _Ids(RandomIdGenerator):
    """The SDK offers no other way to choose the ids of a span."""

    def generate_trace_id(self) -> int:
        return ids[0] if (ids := _chosen_ids.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return ids[1] if (ids := _chosen_ids.get()) else super().generate_span_id()


def _made_current(span: Span) -> AbstractContextManager[Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def _span_context(traceparent: str) -> SpanContext:
    _, trace_id, span_id, flags = (int(part, 16) for part in traceparent.split("-"))
    return SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(flags))


def _under(parent: str | None) -> Context:
    if parent is None:
        return Context()
    return trace.set_span_in_context(NonRecordingSpan(_span_context(parent)), Context())


def _links(traceparent: str | None) -> list[Link]:
    return [Link(_span_context(traceparent))] if traceparent else []
