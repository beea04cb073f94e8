"""A node's Prometheus metrics. No label names a tenant, task or host, so labels are bounded."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ..actors.membership import Membership
from ..actors.scheduler.janitor import Janitor
from ..actors.scheduler.reaper import Reaper
from ..actors.statistician import Statistician, kind_of
from ..bus.connection import Bus
from ..config.troubles import CAUSES, Troubles
from ..domain.firing.lateness import COARSE_BOUNDS, coarsened
from ..domain.models import RUN_ENDINGS
from .service.waits import Waits


class Metrics(Collector):
    def __init__(
        self,
        membership: Membership,
        bus: Bus,
        statistician: Statistician,
        reaper: Reaper,
        janitor: Janitor,
        troubles: Troubles,
        waits: Waits,
    ) -> None:
        self._membership = membership
        self._bus = bus
        self._statistician = statistician
        self._reaper = reaper
        self._janitor = janitor
        self._troubles = troubles
        self._waits = waits
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    async def render(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._runs()
        yield from self._backlog()
        yield from self._cluster()
        yield from self._held_up()
        yield from self._housekeeping()

    def _runs(self) -> Iterator[Metric]:
        kind = ["kind"]
        lateness = HistogramMetricFamily(
            "tickwheel_lateness_seconds", "From due time to the first attempt's start", labels=kind
        )
        started = CounterMetricFamily("tickwheel_starts", "Attempts started", labels=kind)
        runs = CounterMetricFamily("tickwheel_runs", "Runs by outcome", labels=[*kind, "status"])
        lost = CounterMetricFamily(
            "tickwheel_losses", "Attempts lost with their executor", labels=kind
        )
        dead = CounterMetricFamily("tickwheel_dead_letters", "Fires failed for good", labels=kind)
        unreadable = CounterMetricFamily(
            "tickwheel_unreadable", "Times that a job was due and could not be read", labels=kind
        )
        bounds = [*map(str, COARSE_BOUNDS), "+Inf"]
        for name, tally in self._statistician.totals.items():
            buckets = list(zip(bounds, accumulate(coarsened(tally.lateness)), strict=True))
            lateness.add_metric([name], buckets, tally.lateness_sum)
            started.add_metric([name], tally.started)
            lost.add_metric([name], tally.lost)
            dead.add_metric([name], tally.dead)
            unreadable.add_metric([name], tally.unreadable)
            for status in RUN_ENDINGS:
                runs.add_metric([name, status], tally.outcomes.get(status, 0))
        yield from (lateness, started, runs, lost, dead, unreadable)
        yield CounterMetricFamily(
            "tickwheel_republished", "Claims published again", value=self._reaper.republished
        )

    def _backlog(self) -> Iterator[Metric]:
        labels = ["kind", "worker"]
        size = GaugeMetricFamily(
            "tickwheel_backlog", "Due fires. One node counts them for all", labels=labels
        )
        age = GaugeMetricFamily(
            "tickwheel_backlog_age_seconds", "Of the oldest of them", labels=labels
        )
        executors = self._membership.roster.executors
        for kind in self._statistician.totals:
            for worker, live in (("live", True), ("none", False)):
                tasks = [
                    backlog
                    for backlog in self._statistician.backlog
                    if kind_of(backlog.name) == kind and (backlog.name in executors) == live
                ]
                oldest = min((task.oldest for task in tasks if task.oldest), default=None)
                seconds = (self._membership.clock.now() - oldest).total_seconds() if oldest else 0
                size.add_metric([kind, worker], sum(task.due for task in tasks))
                age.add_metric([kind, worker], seconds)
        yield from (size, age)

    def _cluster(self) -> Iterator[Metric]:
        membership = self._membership
        executors = {e.id for offering in membership.roster.executors.values() for e in offering}
        for name, meaning, value in (
            ("buckets", "This node's share of the jobs, in 256ths", len(membership.buckets)),
            ("nodes", "Live nodes in the cluster", len(membership.roster.nodes)),
            ("executors", "Live executors in the cluster", len(executors)),
            ("leases", "Claimed and running fires in the cluster", self._statistician.leased()),
            ("waiters", "Requests that wait on this node for a job to finish", self._waits.count),
            ("janitor", "Whether this node is the janitor", self._janitor.on_duty),
            ("postgres_up", "Whether Postgres answers", membership.reaches_postgres),
            ("nats_up", "Whether NATS answers", self._bus.is_up),
        ):
            yield GaugeMetricFamily(f"tickwheel_{name}", meaning, value=value)

    def _held_up(self) -> Iterator[Metric]:
        held_up = GaugeMetricFamily(
            "tickwheel_held_up", "Whether fires cannot be delivered or recorded", labels=["cause"]
        )
        current = self._troubles.current()
        for cause in CAUSES:
            held_up.add_metric([cause], cause in current)
        yield held_up

    def _housekeeping(self) -> Iterator[Metric]:
        failing = GaugeMetricFamily(
            "tickwheel_chore_failing", "Whether the janitor's last try failed", labels=["chore"]
        )
        for chore in self._janitor.chores:
            failing.add_metric([chore], chore in self._janitor.failing)
        yield failing
