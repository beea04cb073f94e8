import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased

from tests.support.attempts import SCHEDULED_FOR, an_attempt
from tests.support.collector import collector
from tickwheel.actors.executor.threads import Threads
from tickwheel.actors.executor.tracing import traced, traceparent_of
from tickwheel.config.telemetry import tracing
from tickwheel.domain.ids import trace_id_of
from tickwheel.domain.wire import Outcome


@pytest.fixture
def spans(monkeypatch):
    with collector() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        yield receiver.spans


async def fails_at_first(attempt):
    if attempt.fire.attempt == 1:
        return Outcome("FAILED", error="no \udcff", error_code="http_503")
    return Outcome("SUCCEEDED")


def test_with_tracing_off_a_handler_is_not_wrapped():
    with tracing("worker"):
        assert traced(fails_at_first) is fails_at_first


async def test_attempts_under_separate_exporters_share_one_trace_and_one_root(spans):
    request = ("ab" * 16, "cd" * 8)
    for number in (1, 2):
        attempt = an_attempt(attempt=number, created_by="00-{}-{}-01".format(*request))
        with tracing("worker"):
            await traced(fails_at_first)(attempt)
    root, first, second = spans
    assert {span.trace_id for span in spans} == {trace_id_of(attempt.fire_id)}
    assert [span.parent_id for span in spans] == ["", root.span_id, root.span_id]
    assert all(span.links == [request] for span in spans)
    assert (first.error, first.attributes["error.type"]) == ("no ?", "http_503")
    assert (second.error, second.attributes["tickwheel.attempt"]) == (None, 2)


async def test_a_snooze_is_no_error(spans):
    async def snoozes(attempt):
        return Outcome("FAILED", error="snoozed for 5m", error_code="snoozed", snoozed=True)

    with tracing("worker"):
        await traced(snoozes)(an_attempt())
    assert (spans[-1].error, spans[-1].attributes["tickwheel.status"]) == (None, "SKIPPED")


async def test_times_follow_the_database_clock_and_not_the_local_one(spans):
    started_at = datetime(2001, 1, 1, tzinfo=UTC)
    attempt = an_attempt(due_at=started_at - timedelta(seconds=3))
    attempt.started_at = started_at
    with tracing("worker"):
        await traced(fails_at_first)(attempt)
    root, run = spans
    assert (root.start + 3, root.end, run.start) == (started_at.timestamp(),) * 3
    assert run.start < run.end < run.start + 60


async def test_the_attempts_span_is_current_in_its_thread(spans):
    threads = Threads("test", 1)

    async def handler(attempt):
        call = threads.start(lambda: traceparent_of(attempt.fire_id))
        await call.ended.wait()
        return Outcome("SUCCEEDED", call.result())

    with tracing("worker"):
        outcome = await traced(handler)(an_attempt())
    threads.close()
    assert outcome.result.startswith(f"00-{spans[1].trace_id}-{spans[1].span_id}-")


@pytest.mark.parametrize(("timeout", "status"), [(0.01, "TIMED_OUT"), (600.0, "CANCELLED")])
async def test_a_cancelled_attempt_ends_its_span_with_the_reason(spans, timeout, status):
    with tracing("worker"), pytest.raises(TimeoutError):
        await asyncio.wait_for(
            traced(lambda _: asyncio.Event().wait())(an_attempt(timeout=timeout)), 0.02
        )
    assert spans[1].attributes["tickwheel.status"] == status


async def test_a_sampler_keeps_or_drops_a_fires_trace_whole(spans, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    for number in (1, 2):
        with tracing("worker"):
            for minute in range(40):
                time = SCHEDULED_FOR + timedelta(minutes=minute)
                await traced(fails_at_first)(an_attempt(attempt=number, scheduled_for=time))
    traces = [span.trace_id for span in spans]
    assert 5 < len(set(traces)) < 35
    assert {traces.count(trace) for trace in traces} == {3}


@pytest.mark.parametrize("sampled", [True, False])
@pytest.mark.parametrize("exporter", ["", "zipkin"])
async def test_a_programs_own_provider_gets_the_spans(monkeypatch, sampled, exporter):
    async def handler(attempt):
        provider.get_tracer("shop").start_span("own").end()
        return Outcome("SUCCEEDED", traceparent_of(attempt.fire_id))

    kept, attempt = InMemorySpanExporter(), an_attempt()
    provider = TracerProvider(ParentBased(ALWAYS_ON if sampled else ALWAYS_OFF))
    provider.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    with tracing("worker"):
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # as a hook would
        outcome = await traced(handler)(attempt)
    assert int(outcome.result[-2:], 16) & 1 == sampled
    if sampled:
        root, own, run = kept.get_finished_spans()
        assert f"{root.context.trace_id:032x}" == trace_id_of(attempt.fire_id)
        assert run.parent.span_id == root.context.span_id
        assert own.parent.span_id == run.context.span_id
    provider.get_tracer("shop").start_span("afterwards").end()
    assert len(kept.get_finished_spans()) == 4 * sampled
