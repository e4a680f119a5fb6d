"""Publishes the reports after a change, never so often that it takes much of the scheduler's time."""

import asyncio
import heapq
import logging
import time
from collections.abc import Callable

from jobkit.errors import JobkitError
from jobkit.model import Json
from jobkit.model.quantities import seconds
from jobkit.model.reports import CONFIG_MAPS, OVERVIEW, USAGE, to_config_map
from jobkit.model.status import Phase, QueuePlace
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.health.watch import HealthWatch
from jobkit_platform.scheduler.reporting import metrics, node_metrics, overview, use

log = logging.getLogger(__name__)
PAUSE_SECONDS, SHARE_OF_TIME = 0.5, 0.05
# When the head of a long line starts, every position changes. The most wrong are corrected first.
PLACES_PER_ROUND = 10
ESTIMATE_TOLERANCE_SECONDS, POSITION_TOLERANCE = 60, 0.02


class Publisher:
    def __init__(self, api: AsyncApi, cluster: Cluster, health: HealthWatch, requeue: Callable[[str], None]) -> None:
        self._api, self._cluster, self._health, self._requeue = api, cluster, health, requeue
        # Job -> what its status.queue should be.
        self.places: dict[str, QueuePlace] = {}
        self._published: Json = {}

    async def run(self) -> None:
        try:
            while True:
                await self._cluster.changed.wait()
                began = time.process_time()
                report = self._survey()
                pause = max(PAUSE_SECONDS, (time.process_time() - began) / SHARE_OF_TIME)
                try:
                    await self._publish(report)
                except JobkitError as error:
                    log.warning("the reports were not published: %s", error)
                    self._cluster.changed.set()
                await asyncio.sleep(pause)
        finally:
            metrics.SNAPSHOT.clear()
            node_metrics.NODES.clear()

    def _survey(self) -> Json:
        cluster = self._cluster
        cluster.admit()
        cluster.changed.clear()
        self.places = overview.places(cluster.queue)
        errors = {
            uid: error
            for uid, place in self.places.items()
            if (job := cluster.jobs.get(uid)) and job.phase == Phase.QUEUED
            if (error := staleness(job.status.queue, place))
        }
        for uid in heapq.nlargest(PLACES_PER_ROUND, errors, key=errors.__getitem__):
            self._requeue(uid)
        report = overview.build(cluster.queue, cluster.hardware.machines.values(), self.places)
        metrics.SNAPSHOT.update(report, cluster.jobs.values(), cluster.meter.ledger)
        use.add_to(report, cluster, self._health)
        node_metrics.NODES.update(self._health, [*cluster.hardware.machines, *cluster.hardware.elastic])
        return report

    async def _publish(self, report: Json) -> None:
        if report != self._published:
            await self._api.create_or_replace(CONFIG_MAPS, to_config_map(OVERVIEW, report))
            self._published = report
        meter = self._cluster.meter
        if meter.unsaved and meter.writable:
            ledger = meter.ledger.to_json()
            await self._api.create_or_replace(CONFIG_MAPS, to_config_map(USAGE, ledger))
            meter.unsaved = meter.ledger.until != ledger["until"]


def staleness(shown: QueuePlace | None, true: QueuePlace) -> float:
    """Return how wrong a job's status.queue is, or 0 if it is as good as right."""
    if not shown or shown.keeps_lead != true.keeps_lead:
        return 1 + 1 / true.position
    starts = [seconds(place.estimated_start) if place.estimated_start else 0 for place in (shown, true)]
    wrong_start = abs(starts[0] - starts[1]) > ESTIMATE_TOLERANCE_SECONDS
    error = (abs(shown.position - true.position) + wrong_start) / true.position
    return error if wrong_start or error > POSITION_TOLERANCE else 0
