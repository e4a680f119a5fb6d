"""A Kubernetes Event for each change in a job's phase or reason."""

import asyncio
import logging
import time
from contextlib import suppress

from jobkit.errors import JobkitError
from jobkit.model import API_VERSION, KIND, Json
from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit.model.status import HUNG, IDLE_GPUS, Phase
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.pod_state import NODE_RESTARTED, OUTAGES, SIGNALLED, TURNED_AWAY
from jobkit_platform.common.portable.protocol import GPU_FAULT

log = logging.getLogger(__name__)
# Events go one at a time, and are dropped past the backlog, because a burst of jobs needs the API server more.
BACKLOG, PAUSE_SECONDS = 2000, 0.05
INTERRUPTIONS = ("Preempted", "NodeLost", "Interrupted", NODE_RESTARTED, SIGNALLED, TURNED_AWAY, *OUTAGES)
WARNINGS = (*INTERRUPTIONS, "TooLarge", "UnknownVirtualCluster", "Retrying", GPU_FAULT, HUNG, IDLE_GPUS)


class Events:
    def __init__(self, api: AsyncApi) -> None:
        self._api = api
        self._backlog: asyncio.Queue[Json] = asyncio.Queue(BACKLOG)

    def observe(self, before: Job, after: Job) -> None:
        reason, now = after.status.reason, timestamp(time.time())
        if (before.status.phase, before.status.reason) == (after.phase, reason):
            return
        whose = {"name": after.name, "namespace": after.namespace, "uid": after.uid}
        event = {
            "metadata": {"generateName": f"{after.name}-", "namespace": after.namespace},
            "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, **whose},
            "type": "Warning" if after.phase == Phase.FAILED or reason in WARNINGS else "Normal",
            "reason": reason,
            "message": f"{after.phase}: {after.status.message}"[:1000],
            "source": {"component": "jobkit-scheduler"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with suppress(asyncio.QueueFull):
            self._backlog.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._backlog.get()
            await asyncio.sleep(PAUSE_SECONDS)
            try:
                await self._api.call("POST", f"/api/v1/namespaces/{event['metadata']['namespace']}/events", event)
            except JobkitError as error:
                log.warning("an event was not recorded: %s", error)
