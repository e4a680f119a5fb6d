"""The nodes, and the layout that divides them: the operator's, or else one virtual cluster with everything."""

import json
import logging
from dataclasses import replace

from jobkit.model import INFINIBAND, Json
from jobkit.model.elastic import is_elastic_node
from jobkit.model.job import Job
from jobkit.model.layout import Layout, Machine
from jobkit.model.quantities import seconds
from jobkit.model.shapes import Shapes
from jobkit_platform.scheduler import gpu_shares
from jobkit_platform.scheduler.placement.needs import Node
from jobkit_platform.scheduler.placement.queue import Queue

log = logging.getLogger(__name__)
LAYOUT_MAP, LAYOUT_KEY = "jobkit-cells", "layout.json"


class Hardware:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.machines: dict[str, Machine] = {}
        # These belong to AdaptDL, and to no virtual cluster.
        self.elastic: set[str] = set()
        # These have an active InfiniBand port.
        self.infiniband: set[str] = set()
        # Node -> since when it has not been Ready.
        self.silent_since: dict[str, float] = {}
        self._configured: Layout | None = None
        self._outdated = True
        self._shapes: Shapes | None = None
        # Worked out only once a job asks, and again whenever the queue's epoch has moved.
        self._rates: gpu_shares.Rates = {}
        self._rates_epoch: int | None = None
        self._owned_skus: dict[str, dict[str, int]] = {}

    def shares(self, job: Job) -> dict[str, dict[str, str]]:
        if not any(role.share for role in job.spec.roles):
            return {}
        if self._rates_epoch is None:
            self._work_out_rates()
        return gpu_shares.shares(job, self._rates, self._owned_skus.get(job.spec.virtual_cluster, {}))

    def shares_changed(self) -> bool:
        """Say whether waiting jobs would now get other shares than at the last call."""
        if self._rates_epoch in (None, self._queue.feasibility.epoch):
            return False
        before = self._rates, self._owned_skus
        self._work_out_rates()
        return before != (self._rates, self._owned_skus)

    def _work_out_rates(self) -> None:
        empty = self._queue.feasibility.twin
        self._rates, self._owned_skus = gpu_shares.rates(empty.layout, empty.pool.hosts.values()), empty.layout.totals()
        self._rates_epoch = self._queue.feasibility.epoch

    def why_never(self, job: Job) -> str | None:
        self._shapes = self._shapes or Shapes(self._queue.allocator.layout, self.machines.values())
        return self._shapes.why_never(job)

    def set_node(self, name: str, node: Json | None) -> bool:
        """Return whether that matters to placement."""
        conditions = (node or {}).get("status", {}).get("conditions", [])
        silence = next((c for c in conditions if c["type"] == "Ready" and c["status"] != "True"), None)
        if node and silence:
            since = silence.get("lastTransitionTime") or node["metadata"]["creationTimestamp"]
            self.silent_since[name] = seconds(since)
        else:
            self.silent_since.pop(name, None)
        offered = (node or {}).get("status", {}).get("allocatable", {}).get(INFINIBAND, "0")
        (self.infiniband.discard if offered == "0" else self.infiniband.add)(name)
        self.elastic.discard(name)
        if node and is_elastic_node(node):
            self.elastic.add(name)
            node = None
        before = self.machines.get(name)
        if node:
            machine = Machine.from_resource(node)
            # A restarting device plugin reports no GPUs for a moment. That must not take anyone's cells away.
            self.machines[name] = replace(machine, gpus=machine.gpus or (before.gpus if before else 0))
        else:
            self.machines.pop(name, None)
        changed = before != self.machines.get(name)
        if changed:
            self._outdated, self._shapes = self._outdated or not self._configured, None
        return self._queue.set_node(Node.from_resource(node) if node else Node(name, usable=False)) or changed

    def set_layout(self, config_map: Json | None) -> None:
        text = (config_map or {}).get("data", {}).get(LAYOUT_KEY)
        try:
            layout = Layout.from_json(json.loads(text)) if text else None
            if layout and any(spare < 0 for chain in layout.chains for spare in layout.spare(chain).values()):
                raise ValueError("it grants more than there is")
            if layout:
                Queue(float).configure(layout)
        except Exception as error:  # only an edit by hand gets here, and it can be wrong in any way
            log.error("%s is damaged (%r), so the layout stays as it is. Run site.yml.", LAYOUT_MAP, error)
            if self._queue.allocator.layout.virtual_clusters:
                return
            layout = Layout()
        self._configured, self._outdated = layout, True

    def apply(self) -> None:
        """Call this once for a whole batch of changes, as it takes a look at every node and job."""
        if self._outdated:
            self._outdated, self._shapes = False, None
            layout = self._configured or Layout.undivided(self.machines[name] for name in sorted(self.machines))
            if layout != self._queue.allocator.layout:
                self._queue.configure(layout)
                log.info("virtual clusters: %s", layout.totals())
