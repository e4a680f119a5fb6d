"""The scheduler's picture of the cluster, rebuilt from the API server at every start."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from jobkit.model import UID_LABEL, Json, jobs_path
from jobkit.model.job import PLACED, Job
from jobkit.model.quantities import seconds
from jobkit_scheduler.kube import Api, Mirror
from jobkit_scheduler.lifecycle.tasks import LIVE
from jobkit_scheduler.placement.needs import Node, pod_amounts
from jobkit_scheduler.placement.pool import Pool
from jobkit_scheduler.placement.queue import Queue


class Cluster:
    def __init__(self, api: Api, wake: Callable[[str], None]) -> None:
        """`wake` gets the uid of each job that has to be looked at again."""
        self._wake = wake
        self.pool = Pool()
        self.queue = Queue(self.pool)
        self.jobs: dict[str, Job] = {}
        self.pods_of: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        # Node -> since when it has not been Ready.
        self.silent_since: dict[str, float] = {}
        self._successors: defaultdict[str, set[str]] = defaultdict(set)
        self.job_mirror = Mirror(api, jobs_path(), self._job_changed)
        self.pod_mirror = Mirror(api, "/api/v1/pods", self._pod_changed)
        self.mirrors = [self.job_mirror, self.pod_mirror, Mirror(api, "/api/v1/nodes", self._node_changed)]
        self._admission_due = False

    def admit(self) -> None:
        self._admission_due = False
        for uid in self.queue.admit():
            self._wake(uid)

    def admit_soon(self) -> None:
        """Once for a whole batch of events."""
        if not self._admission_due:
            self._admission_due = True
            asyncio.get_running_loop().call_soon(self.admit)

    def predecessors(self, job: Job) -> dict[str, Job]:
        found = ((name, self.job_mirror.items.get(f"{job.namespace}/{name}")) for name in job.spec.get("after", []))
        return {name: Job(resource) for name, resource in found if resource}

    def _job_changed(self, old: Json | None, new: Json | None) -> None:
        job = Job(new or old or {})
        for name in job.spec.get("after", []):
            successors = self._successors[f"{job.namespace}/{name}"]
            (successors.add if new else successors.discard)(job.uid)
        if new:
            self.jobs[job.uid] = job
            self._hold_room(job)
        else:
            # Its room stays held until its pods are gone.
            del self.jobs[job.uid]
        for uid in (job.uid, *self._successors.get(f"{job.namespace}/{job.name}", ())):
            self._wake(uid)

    def _hold_room(self, job: Job) -> None:
        tasks = [task for task in job.status.get("tasks", []) if task["state"] in LIVE]
        holding = []
        if tasks and job.phase in PLACED:
            amounts = {name: pod_amounts(role["template"]["spec"]) for name, role in job.roles.items()}
            holding = [(task["node"], amounts[task["role"]]) for task in tasks]
        if self.pool.hold(job.uid, holding):
            self.admit_soon()

    def _pod_changed(self, old: Json | None, new: Json | None) -> None:
        pod = new or old or {}
        if old and (former := _job_uid(old)):
            self.pods_of[former].pop(pod["metadata"]["name"], None)
            self._wake(former)
        if new and (uid := _job_uid(new)):
            self.pods_of[uid][pod["metadata"]["name"]] = new
            self._wake(uid)
        # Pods that are not ours take room too.
        present = new and not _job_uid(new) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        node = pod["spec"].get("nodeName")
        holding = [(node, pod_amounts(pod["spec"]))] if present and node else []
        if self.pool.hold(pod["metadata"]["uid"], holding, is_job=False):
            self.queue.reconsider()
            self.admit_soon()

    def _node_changed(self, old: Json | None, new: Json | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        conditions = (new or {}).get("status", {}).get("conditions", [])
        silence = next((c for c in conditions if c["type"] == "Ready" and c["status"] != "True"), None)
        if silence:
            self.silent_since[name] = seconds(
                silence.get("lastTransitionTime") or (new or {})["metadata"]["creationTimestamp"]
            )
        else:
            self.silent_since.pop(name, None)
        if self.queue.set_node(name, Node.from_resource(new) if new else None):
            self.admit_soon()
        if silence or not new:
            for uid, pods in self.pods_of.items():
                if pods:
                    self._wake(uid)


def _job_uid(pod: Json) -> str | None:
    uid: str | None = pod["metadata"].get("labels", {}).get(UID_LABEL)
    return uid
