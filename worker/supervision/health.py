"""What a supervisor knows of its worker, as liveness, readiness and Prometheus metrics."""

from collections.abc import Iterable, Iterator
from typing import get_args

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ...actors.executor.tally import total
from ...domain.models import RUN_ENDINGS
from .child import State
from .supervisor import Supervisor


class Health(Collector):
    """Ask it on the supervisor's event loop."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def is_alive(self) -> bool:
        """A restart costs the running attempts, so this is false only if nothing else will help."""
        return "hung" not in self.states()

    def states(self) -> list[State]:
        """One for each place for a process."""
        supervisor = self._supervisor
        if supervisor.is_stopping:
            return ["draining"] * len(supervisor.places)
        return [child.state if child else "starting" for child in supervisor.places]

    def collect(self) -> Iterator[Metric]:
        yield from self._runs()
        yield from self._processes()
        yield from self._resources()

    def _runs(self) -> Iterator[Metric]:
        supervisor = self._supervisor
        ended, seconds = total([supervisor.past, *(c.pulse.tally for c in supervisor.places if c)])
        runs = CounterMetricFamily(
            "tickwheel_worker_runs", "Runs by outcome", labels=["task", "status"]
        )
        durations = SummaryMetricFamily(
            "tickwheel_worker_run_seconds", "How long they took", labels=["task"]
        )
        for task in sorted(seconds):
            for status in RUN_ENDINGS:
                runs.add_metric([task, status], ended.get((task, status), 0))
            count = sum(ended.get((task, status), 0) for status in RUN_ENDINGS)
            durations.add_metric([task], count, seconds[task])
        yield from (runs, durations)

    def _processes(self) -> Iterator[Metric]:
        supervisor, states = self._supervisor, self.states()
        by_state = GaugeMetricFamily(
            "tickwheel_worker_processes", "Processes by state", labels=["state"]
        )
        for state in get_args(State):
            by_state.add_metric([state], states.count(state))
        yield by_state
        children = [child for child in supervisor.places if child]
        for name, meaning, value in (
            ("slots", "Runs it may have at once", sum(c.pulse.hello.concurrency for c in children)),
            ("running", "Runs in progress", sum(c.running for c in children)),
            ("overdue", "Runs that should have stopped", sum(len(c.overdue) for c in children)),
        ):
            yield GaugeMetricFamily(f"tickwheel_worker_{name}", meaning, value)
        replaced = CounterMetricFamily(
            "tickwheel_worker_replacements", "Processes that were replaced", labels=["cause"]
        )
        for cause, count in supervisor.replaced.items():
            replaced.add_metric([cause], count)
        yield replaced

    def _resources(self) -> Iterator[Metric]:
        """The usual `process_*` metrics, of the processes that run the tasks."""
        merged: dict[str, Metric] = {}
        for number, child in enumerate(self._supervisor.places, start=1):
            for family in _resources_of(child.pid) if child else ():
                empty = Metric(family.name, family.documentation, family.type)
                merged.setdefault(family.name, empty).samples += [
                    sample._replace(labels={"process": str(number)}) for sample in family.samples
                ]
        yield from merged.values()


def _resources_of(pid: int) -> Iterable[Metric]:
    return ProcessCollector(pid=lambda: pid, registry=None).collect()
