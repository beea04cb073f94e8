import subprocess
import sys

import pytest

from tests.support.collector import collector
from tickwheel.config.telemetry import active_spans, request_span, tracing
from tickwheel.domain.problems import NotFound, Unavailable

TRACE_ID, SPAN_ID = "ab" * 16, "cd" * 8
INCOMING = f"00-{TRACE_ID}-{SPAN_ID}-01"


@pytest.fixture
def otlp(monkeypatch):
    with collector() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        yield receiver


def test_without_an_exporter_opentelemetry_is_not_even_imported():
    program = (
        "import sys; from tickwheel.config.telemetry import *\n"
        "import tickwheel.actors.executor.tracing\n"
        "with tracing('x'), request_span('y', None): print('opentelemetry' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env={}) == b"False\n"


@pytest.mark.parametrize(
    ("incoming", "stored"),
    [
        (INCOMING, INCOMING),
        (f" {INCOMING.upper()} ", INCOMING),
        (None, None),
        ("nonsense\0", None),
        (f"00-{'0' * 32}-{SPAN_ID}-01", None),
    ],
)
def test_with_tracing_off_a_valid_incoming_traceparent_is_stored(incoming, stored):
    with tracing("node"), request_span("create", incoming) as traceparent:
        assert traceparent == stored


def test_a_request_span_continues_the_callers_trace_and_is_flushed_at_exit(otlp):
    with tracing("node"), request_span("create", INCOMING) as traceparent:
        pass
    [span] = otlp.spans
    assert (span.service, span.name, span.parent_id) == ("node", "create", SPAN_ID)
    assert traceparent == f"00-{TRACE_ID}-{span.span_id}-01"


def test_only_the_servers_own_failures_mark_a_request_span(otlp):
    with tracing("node"):
        for problem in (NotFound("no"), Unavailable("away")):
            with pytest.raises(type(problem)), request_span("get", None):
                raise problem
    assert [span.error for span in otlp.spans] == [None, "Unavailable"]


def test_the_standard_variable_names_the_service(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "billing")
    with tracing("node"), request_span("create", None):
        pass
    assert otlp.spans[0].service == "billing"


def test_a_burst_loses_no_span(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4000")
    with tracing("node"):
        for _ in range(3000):
            with request_span("create", None):
                pass
    assert len(otlp.spans) == 3000


@pytest.mark.parametrize(
    ("variable", "value", "warned"),
    [
        ("OTEL_SDK_DISABLED", "True", False),
        ("OTEL_TRACES_EXPORTER", "none", False),
        ("OTEL_TRACES_EXPORTER", "zipkin", True),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", True),
    ],
)
def test_what_turns_tracing_off(otlp, monkeypatch, caplog, variable, value, warned):
    monkeypatch.setenv(variable, value)
    with tracing("node"):
        assert active_spans() is None
    assert (variable in caplog.text) == warned


def test_tracing_lasts_until_the_last_of_its_users_has_left(otlp):
    with tracing("node"):
        with tracing("worker"):
            pass
        assert active_spans() is not None
    assert active_spans() is None
