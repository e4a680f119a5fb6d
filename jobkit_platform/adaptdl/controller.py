"""Upstream's controller, with halt, resume, kill and retry. They run in its one worker, so neither undoes the other."""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from adaptdl_sched.controller import AdaptDLController
from adaptdl_sched.utils import patch_job_status
from kubernetes_asyncio.client import ApiClient
from kubernetes_asyncio.client.rest import ApiException

from jobkit.errors import Conflict, JobkitError, NotFound, Unavailable
from jobkit.model import CLUSTER_INFO, SYSTEM_NAMESPACE, Json, elastic
from jobkit.model.elastic import Details, ElasticJob
from jobkit.model.quantities import timestamp
from jobkit.model.status import Phase
from jobkit_platform.adaptdl import details, replicas
from jobkit_platform.adaptdl.api import ALL_JOBS, RETRY_SECONDS, connect, follow, survive
from jobkit_platform.adaptdl.details import finished_by_itself, number
from jobkit_platform.common import devices, image_access
from jobkit_platform.common.config import Config
from jobkit_platform.common.images import LOOKING_UP, ImagePinner
from jobkit_platform.common.pod_state import NODE_RESTARTED, OUTAGES, observe
from jobkit_platform.common.pods import KILL_GRACE_SECONDS
from jobkit_platform.common.portable.protocol import GPU_FAULT

# The least time between two starts of a job whose replicas are turned away.
RESTART_SECONDS = 10
UNPLACED = {"allocation": None, "replicas": None, "readyReplicas": None}
Key = tuple[str, str]


class Controller(AdaptDLController):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._api = connect()
        self._as_json = ApiClient().sanitize_for_serialization
        self._retrying: set[Key] = set()
        self._images = ImagePinner(self._api)
        # Deleted pods are kept as they were last seen. Only the watch shows how a deleted pod ended.
        self._gone: defaultdict[Key, list[Json]] = defaultdict(list)
        self._lagging: dict[Key, float] = {}
        self._pulled = image_access.PulledImages()

    async def _watch_jobs(self) -> None:
        async for _, job in follow(self._api, ALL_JOBS):
            self._queue.put_nowait((job["metadata"]["namespace"], job["metadata"]["name"]))

    async def _watch_pods(self) -> None:
        async for change, pod in follow(self._api, f"/api/v1/pods?labelSelector={elastic.JOB_LABEL}"):
            key = pod["metadata"]["namespace"], pod["metadata"]["labels"][elastic.JOB_LABEL]
            if change == "DELETED":
                self._gone[key].append(pod)
            self._queue.put_nowait(key)

    async def _get_job_and_pods(self, namespace: str, name: str) -> tuple[Json | None, list[Any]]:
        """Upstream would take the pods of a removed job for those of the next with its name."""
        job, pods = await super()._get_job_and_pods(namespace, name)
        return job, [pod for pod in pods if not job or job["metadata"]["uid"] in pod.metadata.name]

    async def _sync_job(self, namespace: str, name: str) -> None:
        try:
            await self._reconcile((namespace, name))
        except Exception as error:
            survive(error, f"{namespace}/{name}")
            self._retry((namespace, name))

    def _retry(self, key: Key) -> None:
        def due() -> None:
            self._retrying.discard(key)
            self._queue.put_nowait(key)

        if key not in self._retrying:
            self._retrying.add(key)
            asyncio.get_running_loop().call_later(RETRY_SECONDS, due)

    async def _reconcile(self, key: Key) -> None:
        resource, pods = await self._get_job_and_pods(*key)
        if resource is None:
            for notes in (self._gone, self._lagging):
                notes.pop(key, None)
            self._pulled.forget(key)
            await super()._sync_job(*key)
            return
        job = ElasticJob(resource)
        await self._give_up_lost_pods(job, pods)
        new = job.details.copy()
        new.requests, new.reason, new.message = job.requests, "", ""
        await self._note_pulls(job, pods, new)
        change = await self._steer(job, pods)
        if change is None and not job.finished and not job.status.images:
            change = await self._pin_image(job, new)
        if job.phase == Phase.FAILED and not job.finished and not change:  # Its old pods have yet to go.
            new.requests.rerun = job.status.rerun
        if change is None:
            await super()._sync_job(*key)
            resource, pods = await self._get_job_and_pods(*key)
        if resource and resource["metadata"]["uid"] == job.uid:
            await self._record(resource, pods, change or {}, new)

    async def _note_pulls(self, job: ElasticJob, pods: list[Any], new: Details) -> None:
        pulled = set(new.pulled_images)
        if started := [self._as_json(pod) for pod in pods if pod.status.container_statuses]:
            config, pinned = await self._config(), job.status.images[elastic.ROLE]
            pulled.update(*(image_access.pulled_by(job, elastic.ROLE, pinned, pod, config) for pod in started))
        new.pulled_images = sorted(pulled)
        self._pulled.record((job.namespace, job.name), job.namespace, new.pulled_images)

    async def _give_up_lost_pods(self, job: ElasticJob, pods: list[Any]) -> None:
        """A silent host never confirms that its pod has stopped. The next replica waits out that one's lease."""
        for pod in (pod for pod in pods if pod.metadata.deletion_timestamp):
            self._retry((job.namespace, job.name))
            overdue = time.time() - pod.metadata.deletion_timestamp.timestamp()
            if overdue > KILL_GRACE_SECONDS and overdue > (await self._config()).node_lost_seconds:
                job.details.lost = sorted({*job.details.lost[-8:], number(self._as_json(pod), "group") + 1})
                await self._patch(job, {"jobkit": {"lost": job.details.lost}})
                await self._delete(pod, 0)

    async def _steer(self, job: ElasticJob, pods: list[Any]) -> Json | None:
        """Return the change to the status that the user's requests call for, or None to leave it to upstream."""
        phase = job.upstream_status.phase
        rest = "Killed" if job.spec.kill else "Halted" if job.spec.suspend else "Pending"
        if phase == "Failed" and not job.finished:
            await self._delete_pods(pods)
            return {} if pods else {"phase": rest, **UNPLACED, **dict.fromkeys(("reason", "completionTimestamp"))}
        if phase in ("Halted", "Killed"):
            return {} if phase in (rest, "Killed") else {"phase": rest, **UNPLACED}
        if phase == "Halting":
            await self._stop(job, pods)
            if pods or self._watch_lags(job):
                return {}
            return {"phase": "Succeeded" if finished_by_itself(self._gone_of(job)) else rest, **UNPLACED}
        if job.finished:
            return None
        if outcome := self._detect_completion(pods, job.preemptible):
            return outcome | {"completionTimestamp": timestamp(time.time()), **UNPLACED}
        if rest != "Pending":
            return {"phase": "Halting"}
        return {"phase": "Stopping"} if phase in ("Starting", "Running") and self._is_broken(job, pods) else None

    def _is_broken(self, job: ElasticJob, pods: list[Any]) -> bool:
        """Upstream leaves a job that has lost a replica standing still until it next changes size."""
        phases = {pod.status.phase for pod in pods}
        if "Failed" in phases or phases == {"Succeeded"}:
            self._retry((job.namespace, job.name))
            return bool(time.time() - pods[0].metadata.creation_timestamp.timestamp() > RESTART_SECONDS)
        return bool(pods) and job.preemptible and len(pods) < number(self._as_json(pods[0]), "replicas")

    def _watch_lags(self, job: ElasticJob) -> bool:
        """Say whether the watch has yet to show how some pods ended. After a restart it never will, so give up."""
        key, attempt = (job.namespace, job.name), job.status.last_attempt
        awaited = attempt.replicas if attempt and not attempt.ended_at else 0
        since = self._lagging.setdefault(key, time.monotonic())
        if len(self._gone_of(job)) < awaited and time.monotonic() - since < RETRY_SECONDS:
            self._retry(key)
            return True
        del self._lagging[key]
        return False

    async def _stop(self, job: ElasticJob, pods: list[Any]) -> None:
        grace = KILL_GRACE_SECONDS if job.spec.kill else max(1, job.spec.halt_grace_seconds)
        for pod in pods:
            if pod.metadata.deletion_timestamp is None or grace < pod.metadata.deletion_grace_period_seconds:
                await self._delete(pod, grace)

    async def _delete(self, pod: Any, grace: int) -> None:
        path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
        with suppress(NotFound):
            await self._api.call("DELETE", path, {"gracePeriodSeconds": grace})

    def _detect_completion(self, pods: list[Any], preemptible: bool) -> Json:
        for pod in pods:  # upstream means to forgive a full node, but misspells the kubelet's reason
            pod.status.reason = pod.status.reason and pod.status.reason.replace("OutOf", "Outof")
        outcome: Json = super()._detect_completion(pods, preemptible)
        failed = [observe(self._as_json(pod)) for pod in pods if pod.status.phase == "Failed"]
        if preemptible and failed and any(each.reason in (NODE_RESTARTED, GPU_FAULT, *OUTAGES) for each in failed):
            return {}  # not the program's fault, so it restarts
        if outcome.get("phase") != "Succeeded" or finished_by_itself(list(map(self._as_json, pods))):
            return outcome
        return (
            {} if preemptible else {"phase": "Failed", "reason": "Evicted", "message": "It was stopped from outside."}
        )

    async def _pin_image(self, job: ElasticJob, new: Details) -> Json:
        """Add the image to `new` once it is known, and return the change to the status."""
        requeue = partial(self._queue.put_nowait, (job.namespace, job.name))
        try:
            new.images = self._images.pin(job, await self._config(), requeue) or {}
            if not new.images:
                new.reason, new.message = LOOKING_UP
        except Unavailable as error:
            new.reason, new.message = "RegistryUnavailable", str(error)
            self._retry((job.namespace, job.name))
        except JobkitError as error:
            self._images.forget(job.uid)
            return {"phase": "Failed", "reason": "ImagePull", "message": str(error), **UNPLACED}
        return {}

    async def _create_pod(self, metadata: Json, template: Json, allocation: list[str], group: int, rank: int) -> Any:
        path = f"{elastic.jobs_path(metadata['namespace'])}/{metadata['name']}"
        job, config = ElasticJob(await self._api.call("GET", path)), await self._config()
        if claim := replicas.own_claim(job, config):
            with suppress(Conflict):
                await self._api.call("POST", f"/api/v1/namespaces/{job.namespace}/persistentvolumeclaims", claim)
        replica, home = replicas.replica(job, group, rank, config), f"/api/v1/namespaces/{job.namespace}"
        self._pulled.require_pulls(replica["spec"], job.namespace, config)
        try:
            await devices.expand_env_from(replica["spec"], lambda path: self._api.call("GET", f"{home}/{path}"))
        except devices.MissingSource as error:
            # Upstream fails the job for this kind of error, with its text.
            raise ApiException(HTTPStatus.UNPROCESSABLE_ENTITY, f"{error}.") from error
        return await super()._create_pod(metadata, replica, allocation, group, rank)

    async def _record(self, resource: Json, pods: list[Any], change: Json, new: Details) -> None:
        """Write all at once, so that whoever waits for a phase also sees its details."""
        status = {field: it for field, it in (resource.get("status", {}) | change).items() if it is not None}
        job = ElasticJob(resource | {"status": status})
        details.update(new, job, list(map(self._as_json, pods)), self._gone_of(job), time.time())
        if change or new != job.details:
            await self._patch(job, change | {"jobkit": new.to_json()})

    def _gone_of(self, job: ElasticJob) -> list[Json]:
        """Return the deleted pods of the job's latest start."""
        key, prefix = (job.namespace, job.name), f"{job.name}-{job.uid}-{job.status.attempt - 1}-"
        self._gone[key] = [pod for pod in self._gone[key] if pod["metadata"]["name"].startswith(prefix)]
        return self._gone[key]

    async def _config(self) -> Config:
        found = await self._api.call("GET", f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{CLUSTER_INFO}")
        return Config.from_json(json.loads(found["data"]["cluster.json"]))

    async def _patch(self, job: ElasticJob, status: Json) -> None:
        await patch_job_status(self._objs_api, job.namespace, job.name, {"status": status})
