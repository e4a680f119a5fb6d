"""Records each node's health on the node, and tells the jobs there what its agent has seen."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from jobkit.errors import NotFound
from jobkit.model import GPU, ROLE_LABEL, UID_LABEL, Json, elastic
from jobkit.model.health import REPORTS, TAINT, NodeHealth, NodeReport, Response, TaskReport
from jobkit.model.job import Job
from jobkit.model.layout import Machine
from jobkit.model.quantities import seconds
from jobkit.model.status import HUNG, IDLE_GPUS
from jobkit_platform.common.config import Config
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.work import WorkQueue
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.health import rules
from jobkit_platform.scheduler.health.readings import FRESH_SECONDS, Readings
from jobkit_platform.scheduler.health.streaks import Streaks
from jobkit_platform.scheduler.lifecycle.marks import Observed
from jobkit_platform.scheduler.placement.needs import UNIT, Node

log = logging.getLogger(__name__)
# Readings change all the time, so they are published only this often.
PUBLISH_SECONDS = 10
RECHECK_SECONDS = 60


def _has_gpus(node: Json) -> bool:
    return GPU in node.get("status", {}).get("capacity", {})


def _withdrawn_gpus(node: Json) -> int:
    return Machine.from_resource(node).gpus - Node.from_resource(node).capacity.get(GPU, 0) // UNIT


def _peer(node: Json) -> rules.Peer:
    seen = Node.from_resource(node)
    repels = any(taint["key"] != elastic.TAINT["key"] for taint in seen.taints)
    return rules.Peer(NodeHealth.of(node).closed_at, seen.usable and not repels)


class HealthWatch:
    def __init__(self, api: AsyncApi, cluster: Cluster, config: Config, requeue: Callable[[str], None]) -> None:
        self._api, self._cluster, self._config, self._requeue = api, cluster, config, requeue
        self.readings, self._streaks = Readings(), Streaks()
        # Only the nodes with anything to say of them are here.
        self.health: dict[str, NodeHealth] = {}
        self._work = WorkQueue(self._settle)
        self._publishing: asyncio.TimerHandle | None = None
        self.informer = Informer(api, REPORTS, self._report_changed, optional=True)
        cluster.node_listeners.append(self._node_changed)
        cluster.job_listeners.append(self._job_changed)

    async def run(self) -> None:
        # With one worker, the breaker has seen each closing before it allows the next.
        await self._work.run(1)

    def observed(self, job: Job) -> Observed:
        reports, faults = {}, {}
        for name, pod in self._cluster.pods_of[job.uid].items() if self.readings.reports else ():
            if report := self.readings.of_pod(node := pod["spec"].get("nodeName", ""), pod["metadata"]["uid"]):
                reports[name] = report
                if fault := self._strike(node, report):
                    faults[name] = fault
        yields = job.spec.virtual_cluster in self._config.idle_jobs_yield_in
        return Observed(reports, faults, self._config.idle_gpu_seconds, yields)

    def gives_up_at(self, pod: Json) -> float | None:
        """A sick driver can keep a process from dying. Return when a removed pod on such a node counts as lost."""
        health, ends = self.health.get(pod["spec"].get("nodeName", "")), pod["metadata"].get("deletionTimestamp")
        if ends and health and any(fault.response in (Response.CARD, Response.NODE) for fault in health.faults):
            return seconds(ends) + self._config.node_lost_seconds
        return None

    def _strike(self, node: str, task: TaskReport) -> str | None:
        fault = (
            rules.strike(self.health[node], self.readings.reports[node], task.cards) if node in self.health else None
        )
        return fault.message if fault else None

    def pods_in(self, report: NodeReport) -> Iterator[tuple[TaskReport, Json]]:
        pods = ((task, self._cluster.pod_informer.items.get(f"{task.namespace}/{task.pod}")) for task in report.tasks)
        return ((task, pod) for task, pod in pods if pod and pod["metadata"]["uid"] == task.uid)

    def _report_changed(self, old: Json | None, new: Json | None) -> None:
        node = (new or old or {})["metadata"]["name"]
        if not new:
            return self.readings.drop(node)
        report, is_new = NodeReport.of(new), self.informer.loaded.is_set()
        self.readings.put(node, report, is_new)
        for task, pod in self.pods_in(report):
            uid = pod["metadata"].get("labels", {}).get(UID_LABEL, "")
            if is_new:
                self._cluster.meter.add_use(uid or task.uid, task.measured_seconds, task.busy_seconds)
            is_marked = uid in self._cluster.jobs and self._cluster.jobs[uid].status.reason in (HUNG, IDLE_GPUS)
            if uid and (is_marked or task.is_hung or 0 < self._config.idle_gpu_seconds <= task.idle_seconds):
                self._requeue(uid)
        if report.faults or node in self.health or not is_new:
            self._work.add(node)
        self._publish_soon()
        return None

    def _publish_soon(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._publishing or self._publishing.when() <= loop.time():
            self._publishing = loop.call_later(PUBLISH_SECONDS, self._cluster.changed.set)
            # If no report follows, those that are shown grow old.
            loop.call_later(PUBLISH_SECONDS + FRESH_SECONDS, self._cluster.changed.set)

    def _node_changed(self, name: str, node: Json | None) -> None:
        health = NodeHealth.of(node) if node else NodeHealth()
        is_tainted = any(taint["key"] == TAINT["key"] for taint in (node or {}).get("spec", {}).get("taints") or [])
        if (
            health != self.health.pop(name, NodeHealth())
            or is_tainted != bool(health.closed_at or health.testing)
            or health.faults
            or not node
        ):
            self._work.add(name)
            self._cluster.changed.set()
        if health != NodeHealth():
            self.health[name] = health

    def _job_changed(self, job: Job) -> None:
        for node in self._streaks.observe(job):
            self._work.add(node)

    async def _settle(self, name: str) -> None:
        nodes, now = self._cluster.node_informer, time.time()
        report = self.readings.reports.get(name, NodeReport())
        if not (node := nodes.items.get(f"/{name}")):
            if name in self.readings.reports:
                with suppress(NotFound):
                    await self._api.call("DELETE", f"{REPORTS}/{name}")
            return
        before, report = NodeHealth.of(node), rules.as_offered(report, _withdrawn_gpus(node))
        own = self._streaks.faults(name, before.tested_at, now)
        is_sick = report.faults or own or before.faults
        peers = [
            _peer(it) for it in nodes.items.values() if is_sick and it is not node and _has_gpus(it) == _has_gpus(node)
        ]
        health = rules.next_health(before, report, own, peers, now)
        patch = health.patch(node)
        if health != before or patch["spec"]["taints"] != (node.get("spec", {}).get("taints") or []):
            nodes.remember(await self._api.call("PATCH", f"/api/v1/nodes/{name}", patch))
            state = "closed" if health.closed_at else "held open by the breaker" if health.held_open else "open"
            log.warning("%s is %s. %s", name, state, " ".join(fault.message for fault in health.faults))
        if health.faults:
            self._work.add_after(name, RECHECK_SECONDS)
        for task, pod in self.pods_in(report):
            if self._strike(name, task):
                await self._move(pod["metadata"])

    async def _move(self, pod: Json) -> None:
        job = self._cluster.jobs.get((labels := pod.get("labels", {})).get(UID_LABEL, ""))
        if job and job.roles[labels[ROLE_LABEL]].gang:
            self._requeue(job.uid)
        elif "deletionTimestamp" not in pod:  # An elastic task, or one outside a gang, is evicted by itself.
            with suppress(NotFound):
                await self._api.call("DELETE", f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}")
