"""Makes a job's pods match its recorded status. Nothing here decides anything."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial

from jobkit.errors import Conflict, Forbidden, InvalidJob, NotFound, Unavailable
from jobkit.model import UID_LABEL, Json
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.status import Phase, TaskState, TaskStatus
from jobkit_platform.common import devices
from jobkit_platform.common.config import Config
from jobkit_platform.common.image_access import PulledImages
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.common.pods import KILL_GRACE_SECONDS
from jobkit_platform.scheduler import infiniband, manifests
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.lifecycle import grace
from jobkit_platform.scheduler.lifecycle.pod_names import live_tasks

# `kubectl apply` may create a job before the ConfigMap or the Secret that its envFrom names.
SOURCE_SECONDS, SOURCE_RETRY_SECONDS = 60, 1
# These bound a job's requests, at once and in one reconcile, so that a huge job shares the API server with others.
MAX_REQUESTS, MAX_CREATIONS = 16, 256
# Refusals that are not the job's fault: a new namespace has no account yet, or our own rights are amiss.
NOT_FOR_THE_JOB = ("error looking up service account", 'cannot create resource "pods"', "cannot get resource")
MALFORMED = (TypeError, KeyError, ValueError, AttributeError, IndexError)


def _grace(job: Job | None) -> int:
    if job is None or job.spec.kill:
        return KILL_GRACE_SECONDS
    stopping = job.status.stopping
    return max(
        1, grace.capped(job.spec, stopping.grace_seconds) if stopping else grace.of_one_task(job.spec, job.status)
    )


async def _all(steps: list[Callable[[], Awaitable[None]]]) -> None:
    """No step is still in flight when this returns or raises."""
    remaining = iter(steps)

    async def work() -> None:
        for step in remaining:
            await step()

    for result in await asyncio.gather(*(work() for _ in steps[:MAX_REQUESTS]), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


class PodControl:
    def __init__(self, api: AsyncApi, cluster: Cluster, config: Config, pulled: PulledImages) -> None:
        self._api, self._cluster, self._config, self._pulled = api, cluster, config, pulled
        # Job uid -> pod name -> the API server's reason.
        self.refusals: dict[str, dict[str, str]] = {}
        self._with_service: set[str] = set()

    def forget(self, uid: str) -> None:
        self.refusals.pop(uid, None)
        self._with_service.discard(uid)

    async def confirm_absences(self, job: Job) -> None:
        """A pod that the watch has not shown yet must not be taken for gone."""
        pods, stopping = self._cluster.pods_of[job.uid], job.spec.suspend or job.spec.kill or job.status.stopping
        doubtful = (task for name, task in live_tasks(job).items() if name not in pods)
        if any(stopping or task.state == TaskState.RUNNING or task.retiring for task in doubtful):
            path = f"/api/v1/namespaces/{job.namespace}/pods"
            for pod in (await self._api.call("GET", path, labelSelector=job.pod_selector))["items"]:
                self._cluster.pod_informer.remember(pod)

    async def remove_unwanted(self, uid: str, job: Job | None, lost_nodes: frozenset[str]) -> None:
        live = live_tasks(job) if job else {}
        stopping = job is None or job.status.stopping
        steps: list[Callable[[], Awaitable[None]]] = []
        for name, pod in list(self._cluster.pods_of[uid].items()):
            if stopping or name not in live or live[name].retiring:
                # A silent node will never confirm that its pod has stopped. The task's lease covers that.
                lost = pod["spec"].get("nodeName") in lost_nodes and name not in live
                steps.append(partial(self._remove, pod, 0 if lost else _grace(job), recorded=name not in live))
        await _all(steps)

    async def _remove(self, pod: Json, grace: int, recorded: bool) -> None:
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        with suppress(NotFound):
            if grace < metadata.get("deletionGracePeriodSeconds", float("inf")):
                pod = await self._api.call("DELETE", path, {"gracePeriodSeconds": grace})
                self._cluster.pod_informer.remember(pod)
            if recorded and manifests.FINALIZER in (finalizers := pod["metadata"].get("finalizers", [])):
                rest = [finalizer for finalizer in finalizers if finalizer != manifests.FINALIZER]
                await self._api.call("PATCH", path, {"metadata": {"finalizers": rest}})

    async def create_missing(self, job: Job) -> float | None:
        """Return when to come back, if something is left."""
        if job.phase not in (Phase.STARTING, Phase.RUNNING) or job.status.stopping:
            return None
        pods, now = self._cluster.pods_of[job.uid], time.time()
        live = live_tasks(job)
        # A restarted task waits until its last pod has gone.
        leaving = {pod["spec"].get("hostname") for name, pod in pods.items() if name not in live}
        missing = {
            name: task
            for name, task in live.items()
            if name not in pods and task.state == TaskState.PENDING and task.name not in leaving and not task.retiring
        }
        times = {name: seconds(task.not_before) if task.not_before else now for name, task in missing.items()}
        due = [name for name in missing if times[name] <= now][:MAX_CREATIONS]
        read = self._reader(job.namespace)
        connected = infiniband.roles_to_connect(job, self._cluster.hardware.infiniband) if due else set()
        steps = [partial(self._create_pod, job, name, missing[name], read, connected) for name in due]
        await _all([*steps, partial(self._create_service, job)])
        refused = self.refusals.get(job.uid, {})
        times |= {name: now + SOURCE_RETRY_SECONDS for name in due if name not in refused}
        return min((when for name, when in times.items() if name not in pods), default=None)

    def _reader(self, namespace: str) -> devices.Reader:
        """Read each of the namespace's objects once, however many pods name it."""

        @cache
        def read(path: str) -> Awaitable[Json]:
            return asyncio.create_task(self._api.call("GET", f"/api/v1/namespaces/{namespace}/{path}"))

        return read

    async def _create_pod(
        self, job: Job, name: str, task: TaskStatus, read: devices.Reader, with_infiniband: set[str]
    ) -> None:
        path = f"/api/v1/namespaces/{job.namespace}/pods"
        try:
            pod = manifests.pod(job, task, self._config)
            if task.role in with_infiniband:
                infiniband.request(pod["spec"]["containers"][0])
            self._pulled.require_pulls(pod["spec"], job.namespace, self._config)
            await devices.expand_env_from(pod["spec"], read)
            pod = await self._api.call("POST", path, pod)
        except devices.MissingSource as error:
            if time.time() > seconds(task.placed_at) + SOURCE_SECONDS:
                self.refusals.setdefault(job.uid, {})[name] = str(error)
            return
        except Conflict:
            pod = await self._api.call("GET", f"{path}/{name}")
        except (InvalidJob, Forbidden, *MALFORMED) as error:
            if any(text in str(error) for text in NOT_FOR_THE_JOB):
                raise Unavailable(str(error)) from error
            problem = f"its template is malformed ({error!r})" if isinstance(error, MALFORMED) else str(error)
            self.refusals.setdefault(job.uid, {})[name] = problem
            return
        self._cluster.pod_informer.remember(pod)

    async def _create_service(self, job: Job) -> None:
        if job.uid in self._with_service:
            return
        path, service = f"/api/v1/namespaces/{job.namespace}/services", manifests.service(job)
        try:
            await self._api.call("POST", path, service)
        except Conflict:
            # It is ours already, or a removed job of the same name left it and it is about to be collected.
            labels = (await self._api.call("GET", f"{path}/{job.name}"))["metadata"].get("labels", {})
            if labels.get(UID_LABEL) != job.uid:
                if UID_LABEL in labels:
                    await self._api.call("DELETE", f"{path}/{job.name}")
                raise
        for path, resource in manifests.route(job).items() if job.spec.serving else ():
            with suppress(Conflict):
                await self._api.call("POST", path, resource)
        self._with_service.add(job.uid)
