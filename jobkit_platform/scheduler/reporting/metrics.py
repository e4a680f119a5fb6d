"""Prometheus metrics. docs/virtual-clusters.md lists them."""

import time
from collections import Counter
from collections.abc import Iterable

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.reports import Account, Ledger
from jobkit.model.status import PLACED, Phase
from jobkit_platform.scheduler.lifecycle.phases import PREEMPTED

WAITS = prometheus_client.Histogram(
    "jobkit_queue_wait_seconds", "From Queued to Starting.", ["vc"], buckets=(1, 10, 60, 600, 3600, 21600, 86400)
)
PREEMPTIONS = prometheus_client.Counter("jobkit_preemptions", "Jobs halted to make room.", ["vc"])
USE = {"measured": "Time on GPUs whose use was measured.", "busy": "The part of that in which kernels ran."}


class Snapshot(Collector):
    """Its state is replaced whole, as it is read from the web server's thread."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._state: tuple[list[Metric], float, dict[Account, float], dict[Account, int]] = [], 0, {}, {}

    def collect(self) -> list[Metric]:
        gauges, until, totals, rates = self._state
        used = CounterMetricFamily("jobkit_gpu_seconds", "Time on GPUs.", labels=["user", "vc", "borrowed"])
        for account in totals.keys() | rates.keys():
            amount = totals.get(account, 0) + rates.get(account, 0) * (time.time() - until)
            used.add_metric([account.user, account.vc, str(account.borrowed).lower()], amount)
        return [*gauges, used]

    def update(self, overview: Json, jobs: Iterable[Job], ledger: Ledger) -> None:
        by_phase = GaugeMetricFamily("jobkit_jobs", "Jobs.", labels=["vc", "phase"])
        for labels, count in Counter(
            (job.spec.virtual_cluster, job.phase) for job in jobs if not job.spec.array
        ).items():
            by_phase.add_metric(labels, count)
        cells = GaugeMetricFamily("jobkit_cells", "Leaf cells.", labels=["vc", "sku", "state"])
        for share in overview["virtualClusters"]:
            for state in ("granted", "used", "borrowed", "queued"):
                cells.add_metric([share["name"], share["sku"], state], share[state])
        gpus = GaugeMetricFamily("jobkit_gpus", "GPUs, by whether their node takes jobs.", labels=["usable"])
        for usable in (True, False):
            count = sum(node["gpus"] for node in overview["nodes"] if node["usable"] == usable)
            gpus.add_metric([str(usable).lower()], count)
        use = [
            CounterMetricFamily(f"jobkit_gpu_{table}_seconds", words, labels=["user", "vc", "borrowed"])
            for table, words in USE.items()
        ]
        for table, metric in zip(USE, use, strict=True):
            for account, amount in ledger.totals(table=table).items():
                metric.add_metric([account.user, account.vc, str(account.borrowed).lower()], amount)
        self._state = [by_phase, cells, gpus, *use], ledger.until, ledger.totals(), dict(ledger.rates)


SNAPSHOT = Snapshot()
prometheus_client.REGISTRY.register(SNAPSHOT)


def observe(before: Job, after: Job) -> None:
    if after.spec.array:  # Its elements are counted.
        return
    vc, history = after.spec.virtual_cluster, after.status.history
    if before.phase == Phase.QUEUED and after.phase in PLACED and len(history) > 1:
        WAITS.labels(vc).observe(seconds(history[-1].time) - seconds(history[-2].time))
    if after.status.reason == PREEMPTED != before.status.reason:
        PREEMPTIONS.labels(vc).inc()


def serve(address: str) -> None:
    host, _, port = address.rpartition(":")
    prometheus_client.start_http_server(int(port), host)
