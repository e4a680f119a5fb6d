"""Upstream's controller, with halt, resume, kill and retry. They run in its one worker, so neither undoes the other."""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from adaptdl_sched.controller import AdaptDLController
from adaptdl_sched.utils import patch_job_status
from kubernetes_asyncio.client.rest import ApiException

from jobkit.errors import Conflict, JobkitError, NotFound, Unavailable
from jobkit.model import CLUSTER_INFO, SYSTEM_NAMESPACE, Json, elastic
from jobkit.model.elastic import ElasticJob
from jobkit.model.quantities import timestamp
from jobkit_platform.adaptdl import pods as templates
from jobkit_platform.adaptdl.account import account, finished_by_itself, number
from jobkit_platform.adaptdl.api import ALL_JOBS, RETRY_SECONDS, Api, survive
from jobkit_platform.common import devices, image_access
from jobkit_platform.common.config import Config
from jobkit_platform.common.images import Images
from jobkit_platform.scheduler.lifecycle.tasks import NODE_RESTARTED, VOLUME_AWAY, sight

KILL_GRACE_SECONDS = 2
# The least time between two starts of a job whose replicas are turned away.
RESTART_SECONDS = 10
UNPLACED = {"allocation": None, "replicas": None, "readyReplicas": None}
Key = tuple[str, str]


class Controller(AdaptDLController):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._api = Api()
        self._retrying: set[Key] = set()
        self._lookups: dict[Key, asyncio.Task[Json]] = {}
        # As they were last seen. Only the watch shows how a deleted pod ended.
        self._gone: defaultdict[Key, list[Json]] = defaultdict(list)
        self._lagging: dict[Key, float] = {}
        self._pulled = image_access.PulledImages()

    async def _watch_jobs(self) -> None:
        async for _, job in self._api.follow(ALL_JOBS):
            self._queue.put_nowait((job["metadata"]["namespace"], job["metadata"]["name"]))

    async def _watch_pods(self) -> None:
        async for change, pod in self._api.follow("/api/v1/pods", labelSelector=elastic.JOB_LABEL):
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
            await self._take_turn((namespace, name))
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

    async def _take_turn(self, key: Key) -> None:
        resource, pods = await self._get_job_and_pods(*key)
        if resource is None:
            for notes in (self._gone, self._lookups, self._lagging):
                notes.pop(key, None)
            self._pulled.forget(key)
            await super()._sync_job(*key)
            return
        job = ElasticJob(resource)
        known: Json = {"requests": job.requests}
        await self._note_pulls(job, pods, known)
        await self._give_up_lost_pods(job, pods)
        change = await self._steer(job, pods)
        if change is None and not job.finished and "images" not in job.status:
            change = await self._settle_image(job, known)
        if job.phase == "Failed" and not job.finished and not change:  # its old pods have yet to go
            known["requests"]["rerun"] = job.status["rerun"]
        if change is None:
            await super()._sync_job(*key)
            resource, pods = await self._get_job_and_pods(*key)
        if resource:
            await self._record(resource, pods, change or {}, known)

    async def _note_pulls(self, job: ElasticJob, pods: list[Any], known: Json) -> None:
        pulled = set(job.account.get("pulledImages", ()))
        if started := [self._api.as_json(pod) for pod in pods if pod.status.container_statuses]:
            config = await self._config()
            pulled.update(*(image_access.pulled_by(job, elastic.ROLE, pod, config) for pod in started))
        if pulled:
            known["pulledImages"] = sorted(pulled)
        self._pulled.record((job.namespace, job.name), job.namespace, sorted(pulled))

    async def _give_up_lost_pods(self, job: ElasticJob, pods: list[Any]) -> None:
        """A silent host never confirms that its pod has stopped. The next replica waits out that one's lease."""
        for pod in (pod for pod in pods if pod.metadata.deletion_timestamp):
            self._retry((job.namespace, job.name))
            overdue = time.time() - pod.metadata.deletion_timestamp.timestamp()
            if overdue > KILL_GRACE_SECONDS and overdue > (await self._config()).node_lost_seconds:
                lost = {*job.account.get("lost", [])[-8:], number(self._api.as_json(pod), "group") + 1}
                await self._patch(job, {"jobkit": {"lost": sorted(lost)}})
                await self._delete(pod, 0)

    async def _steer(self, job: ElasticJob, pods: list[Any]) -> Json | None:
        """The change to the status that the user's requests call for, or None to leave the turn to upstream."""
        phase = job.resource.get("status", {}).get("phase")
        rest = "Killed" if job.spec["kill"] else "Halted" if job.spec["suspend"] else "Pending"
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
        return bool(pods) and job.preemptible and len(pods) < number(self._api.as_json(pods[0]), "replicas")

    def _watch_lags(self, job: ElasticJob) -> bool:
        """Whether it has yet to show how some pods ended. After a restart it never will, so this gives up."""
        key, attempt = (job.namespace, job.name), job.status.get("attempts", [{}])[-1]
        awaited = 0 if "endedAt" in attempt else attempt.get("replicas", 0)
        since = self._lagging.setdefault(key, time.monotonic())
        if len(self._gone_of(job)) < awaited and time.monotonic() - since < RETRY_SECONDS:
            self._retry(key)
            return True
        del self._lagging[key]
        return False

    async def _stop(self, job: ElasticJob, pods: list[Any]) -> None:
        grace = KILL_GRACE_SECONDS if job.spec["kill"] else max(1, job.spec["haltGraceSeconds"])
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
        failed = [sight(self._api.as_json(pod)) for pod in pods if pod.status.phase == "Failed"]
        if preemptible and failed and any(each.reason in (NODE_RESTARTED, VOLUME_AWAY) for each in failed):
            return {}  # not the program's fault, so it restarts
        if outcome.get("phase") != "Succeeded" or finished_by_itself(list(map(self._api.as_json, pods))):
            return outcome
        return (
            {} if preemptible else {"phase": "Failed", "reason": "Evicted", "message": "It was stopped from outside."}
        )

    async def _settle_image(self, job: ElasticJob, known: Json) -> Json:
        """Returns the change to the status, and adds to `known`. A slow registry must hold up no other job."""
        key, images = (job.namespace, job.name), Images(self._api, await self._config())
        try:
            if settled := images.settle_at_once(job):
                known["images"] = settled
            elif (lookup := self._lookups.get(key)) and lookup.done():
                known["images"] = self._lookups.pop(key).result()
            else:
                self._lookups[key] = lookup or asyncio.create_task(images.look_up(job))
                known.update(reason="LookingUpImage", message="Looking up the image in its registry.")
                self._retry(key)
        except Unavailable as error:
            known.update(reason="RegistryUnavailable", message=str(error))
            self._retry(key)
        except JobkitError as error:
            return {"phase": "Failed", "reason": "ImagePull", "message": str(error), **UNPLACED}
        return {}

    async def _create_pod(self, metadata: Json, template: Json, allocation: list[str], group: int, rank: int) -> Any:
        path = f"{elastic.jobs_path(metadata['namespace'])}/{metadata['name']}"
        job, config = ElasticJob(await self._api.call("GET", path)), await self._config()
        if claim := templates.own_claim(job, config):
            with suppress(Conflict):
                await self._api.call("POST", f"/api/v1/namespaces/{job.namespace}/persistentvolumeclaims", claim)
        replica, home = templates.replica(job, group, rank, config), f"/api/v1/namespaces/{job.namespace}"
        self._pulled.require_pulls(replica["spec"], job.namespace, config)
        try:
            await devices.expand_env_from(replica["spec"], lambda path: self._api.call("GET", f"{home}/{path}"))
        except devices.MissingSource as error:
            # Upstream fails the job for this kind of error, with its text.
            raise ApiException(HTTPStatus.UNPROCESSABLE_ENTITY, f"{error}.") from error
        return await super()._create_pod(metadata, replica, allocation, group, rank)

    async def _record(self, resource: Json, pods: list[Any], change: Json, known: Json) -> None:
        """In one write, so that whoever waits for a phase also sees its account."""
        status = {field: it for field, it in (resource.get("status", {}) | change).items() if it is not None}
        job = ElasticJob(resource | {"status": status})
        news = account(job, list(map(self._api.as_json, pods)), self._gone_of(job), time.time()) | known
        if change or any(job.account.get(field) != value for field, value in news.items()):
            await self._patch(job, change | {"jobkit": news})

    def _gone_of(self, job: ElasticJob) -> list[Json]:
        """The pods of its latest start."""
        key, prefix = (job.namespace, job.name), f"{job.name}-{job.uid}-{job.status['attempt'] - 1}-"
        self._gone[key] = [pod for pod in self._gone[key] if pod["metadata"]["name"].startswith(prefix)]
        return self._gone[key]

    async def _config(self) -> Config:
        found = await self._api.call("GET", f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{CLUSTER_INFO}")
        return Config.from_json(json.loads(found["data"]["cluster.json"]))

    async def _patch(self, job: ElasticJob, status: Json) -> None:
        await patch_job_status(self._objs_api, job.namespace, job.name, {"status": status})
