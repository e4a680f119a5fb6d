"""Prometheus metrics of GPUs, tasks and nodes. They name users' jobs, so they are served only for a token.

Those of GPUs have the names and labels of NVIDIA's DCGM exporter, so that dashboards made for that work.
"""

import hmac
from collections import Counter
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobkit.model import JOB_LABEL, elastic
from jobkit.model.health import NodeHealth, NodeReport, Response, TaskReport
from jobkit_platform.scheduler.health.watch import HealthWatch

MIB = 1 << 20
CARD_LABELS = ["gpu", "UUID", "pci_bus_id", "device", "modelName", "Hostname", "namespace", "pod", "container"]
# Each has its description, the card's field, and that field's units in one of the metric's.
OF_CARDS = {
    "DCGM_FI_DEV_GPU_UTIL": ("The share of time in which a kernel ran, in %.", "use_percent", 1),
    "DCGM_FI_DEV_MEM_COPY_UTIL": (
        "The share of time in which memory was read or written, in %.",
        "memory_use_percent",
        1,
    ),
    "DCGM_FI_DEV_FB_USED": ("Memory in use, in MiB.", "memory_bytes", MIB),
    "DCGM_FI_DEV_FB_TOTAL": ("All memory, in MiB.", "memory_total_bytes", MIB),
    "DCGM_FI_DEV_FB_FREE": ("Free memory, in MiB.", "memory_free_bytes", MIB),
    "DCGM_FI_DEV_POWER_USAGE": ("Power, in W.", "watts", 1),
    "DCGM_FI_DEV_ENFORCED_POWER_LIMIT": ("The limit on power, in W.", "limit_watts", 1),
    "DCGM_FI_DEV_GPU_TEMP": ("Temperature, in degrees Celsius.", "celsius", 1),
    "DCGM_FI_DEV_XID_ERRORS": ("The latest Xid, or 0.", "last_xid", 1),
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": ("Uncorrectable memory errors since the last reset.", "uncorrectable_errors", 1),
    "DCGM_FI_DEV_ROW_REMAP_PENDING": ("Whether faulty memory waits to be replaced.", "repair_pending", 1),
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": ("Whether faulty memory could not be replaced.", "repair_failed", 1),
}
OF_TASKS = {
    "jobkit_task_cpu_cores": ("Cores in use.", "cpu_cores"),
    "jobkit_task_memory_bytes": ("Memory in use, without the cache of files.", "memory_bytes"),
    "jobkit_task_gpu_idle_seconds": ("How long its GPUs have been unused.", "idle_seconds"),
    "jobkit_task_hung": ("Whether its job seems to hang.", "is_hung"),
}
OF_NODES = {
    "jobkit_node_closed": ("Whether faults keep new jobs off it.", "closed_at"),
    "jobkit_node_held_open": ("Whether the breaker keeps it open in spite of its faults.", "held_open"),
}


class Nodes(Collector):
    """Its state is replaced whole, as it is read from the web server's thread."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._state: tuple[dict[str, NodeReport], dict[str, NodeHealth], dict[str, str], set[str]] = {}, {}, {}, set()

    def update(self, watch: HealthWatch, nodes: Iterable[str]) -> None:
        reports, jobs = dict(watch.readings.fresh()), {}
        for task, pod in (pair for report in reports.values() for pair in watch.pods_in(report)):
            labels = pod["metadata"].get("labels", {})
            jobs[task.uid] = labels.get(JOB_LABEL) or labels.get(elastic.JOB_LABEL, "")
        self._state = reports, dict(watch.health), jobs, set(nodes)

    def collect(self) -> Iterator[Metric]:
        reports, health, jobs, nodes = self._state
        yield from _of_cards(reports)
        for name, (words, field) in OF_TASKS.items():
            metric = GaugeMetricFamily(name, words, labels=["node", "namespace", "pod", "user", "job_name"])
            for node, task in ((node, task) for node, it in reports.items() for task in it.tasks if task.uid in jobs):
                if field == "idle_seconds" and not task.cards:
                    continue
                whose = task.namespace.removeprefix("user-"), jobs[task.uid]
                metric.add_metric([node, task.namespace, task.pod, *whose], float(getattr(task, field)))
            yield metric
        yield from _of_nodes({node: health.get(node, NodeHealth()) for node in nodes}, reports)


def _of_cards(reports: dict[str, NodeReport]) -> Iterator[Metric]:
    metrics = {name: GaugeMetricFamily(name, words, labels=CARD_LABELS) for name, (words, _, _) in OF_CARDS.items()}
    for node, report in reports.items():
        holders = {uuid: task for task in report.tasks for uuid in task.cards}
        for card in report.cards:
            task = holders.get(card.uuid, TaskReport("", "", "", ""))
            labels = [str(card.index), card.uuid, card.bus, f"nvidia{card.index}", card.model, node]
            for name, (_, field, unit) in OF_CARDS.items():
                if (value := getattr(card, field)) is not None:
                    metrics[name].add_metric([*labels, task.namespace, task.pod, task.container], value / unit)
    yield from metrics.values()


def _of_nodes(health: dict[str, NodeHealth], reports: dict[str, NodeReport]) -> Iterator[Metric]:
    for name, (words, field) in OF_NODES.items():
        metric = GaugeMetricFamily(name, words, labels=["node"])
        for node, known in health.items():
            metric.add_metric([node], bool(getattr(known, field)))
        yield metric
    faults = GaugeMetricFamily("jobkit_node_faults", "Faults, by what is done about them.", labels=["node", "response"])
    agents = GaugeMetricFamily("jobkit_agent_up", "Whether the node's agent reports.", labels=["node"])
    for node, known in health.items():
        counts = Counter(fault.response for fault in known.faults)
        for response in Response:
            faults.add_metric([node, response], counts[response])
        agents.add_metric([node], node in reports)
    yield from (faults, agents)


NODES = Nodes()


def serve(address: str, token: str) -> None:
    (registry := CollectorRegistry()).register(NODES)

    class Handler(MetricsHandler):
        timeout = 30

        def do_GET(self) -> None:
            if hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
                return super().do_GET()
            return self.send_error(HTTPStatus.UNAUTHORIZED, "The token is in the Secret jobkit-metrics")

    Handler.registry = registry
    host, _, port = address.rpartition(":")
    Thread(target=ThreadingHTTPServer((host, int(port)), Handler).serve_forever, daemon=True).start()
