"""The scheduler's picture of the cluster, rebuilt from the API server at every start."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable

from jobkit.errors import InvalidJob
from jobkit.model import ARRAY_LABEL, UID_LABEL, Json, elastic, jobs_path
from jobkit.model.array import element_name
from jobkit.model.job import Job
from jobkit.model.reports import CONFIG_MAPS, Account
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.scheduler.hardware import LAYOUT_MAP, Hardware
from jobkit_platform.scheduler.lifecycle import demands
from jobkit_platform.scheduler.placement.holdings import Occupancy
from jobkit_platform.scheduler.placement.needs import pod_amounts, pod_gpus
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.usage import UsageMeter

log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, api: AsyncApi, requeue: Callable[[str], None]) -> None:
        """`requeue` gets the uid of each job that has to be looked at again."""
        self._requeue = requeue
        self.queue = Queue(time.time)
        self.hardware = Hardware(self.queue)
        self.meter = UsageMeter(api)
        self.jobs: dict[str, Job] = {}
        self.pods_of: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        # This is set whenever the published reports may be out of date.
        self.changed = asyncio.Event()
        self._successors: defaultdict[str, set[str]] = defaultdict(set)
        # An array's uid -> the uids of the jobs that claim to be its elements.
        self._elements: dict[str, set[str]] = {}
        self.job_informer = Informer(api, jobs_path(), self._job_changed)
        self.pod_informer = Informer(api, "/api/v1/pods", self._pod_changed, _trim_pod)
        self.node_informer = Informer(api, "/api/v1/nodes", self._node_changed, _trim_node)
        self.job_listeners: list[Callable[[Job], None]] = []
        self.node_listeners: list[Callable[[str, Json | None], None]] = []
        # These are the elastic jobs' pods that hold hardware, by their uids.
        self.elastic_pods: dict[str, Json] = {}
        self.informers = [
            self.job_informer,
            self.pod_informer,
            self.node_informer,
            Informer(api, f"{CONFIG_MAPS}?fieldSelector=metadata.name={LAYOUT_MAP}", self._layout_changed),
        ]
        # Nothing is admitted before every job has been read and has its place.
        self.admitting = False
        self._admission_due = False

    def admit(self) -> None:
        self._admission_due = False
        if self.admitting:
            self.hardware.apply()
            for uid in self.queue.tickets if self.hardware.shares_changed() else ():
                self._requeue(uid)
            for uid in self.queue.admit():
                self._requeue(uid)
            self.changed.set()

    def admit_soon(self) -> None:
        """Admit once for a whole batch of events."""
        if not self._admission_due:
            self._admission_due = True
            asyncio.get_running_loop().call_soon(self.admit)

    def predecessors(self, job: Job) -> dict[str, Job]:
        found = ((name, self.job_informer.items.get(f"{job.namespace}/{name}")) for name in job.spec.after)
        uids = {name: resource["metadata"]["uid"] for name, resource in found if resource}
        return {name: self.jobs[uid] for name, uid in uids.items() if uid in self.jobs}

    def successors(self, job: Job) -> list[Job]:
        return [self.jobs[uid] for uid in self._successors.get(f"{job.namespace}/{job.name}", ()) if uid in self.jobs]

    def elements(self, array_uid: str) -> dict[int, Job]:
        """Return the TrainingJobs of an array's elements, by their indexes."""
        array, claimants = self.jobs.get(array_uid), map(self.jobs.get, self._elements.get(array_uid, ()))
        # Any user can write the label, and so another's job must never count.
        return {
            job.spec.element.index: job
            for job in claimants
            if job and job.spec.element
            if not array or (job.namespace, job.name) == (array.namespace, element_name(array, job.spec.element.index))
        }

    def release(self, uid: str) -> None:
        """Free the room of a job that is gone, once its pods are too."""
        if holding := self.queue.holdings.by_job.get(uid):
            self._hold(Occupancy(holding.terms, []))

    def _hold(self, record: Occupancy) -> None:
        if self.queue.record(record):
            self.admit_soon()
        holding = self.queue.holdings.by_job.get(record.terms.job)
        account = Account(record.terms.user, record.terms.vc, bool(holding and holding.borrowing))
        self.meter.hold(record.terms.job, account, sum(task.demand.gpus for task in record.tasks))
        self.changed.set()

    def _job_changed(self, old: Json | None, new: Json | None) -> None:
        job = Job(new or old or {})
        if not _is_readable(job):
            if new or job.uid not in self.jobs:
                return
            job = self.jobs[job.uid]
        for name in job.spec.after:
            successors = self._successors[f"{job.namespace}/{name}"]
            (successors.add if new else successors.discard)(job.uid)
        if new:
            self.jobs[job.uid] = job
            self._hold(demands.record(job))
            for listener in self.job_listeners:
                listener(job)
        else:
            # Its room stays held until its pods are gone.
            del self.jobs[job.uid]
        self._index_element(old, new)
        for each in (job, *self.successors(job)):
            self._requeue(each.uid)

    def _index_element(self, old: Json | None, new: Json | None) -> None:
        for resource, change in ((old, set.discard), (new, set.add)):
            if resource and (array_uid := resource["metadata"].get("labels", {}).get(ARRAY_LABEL)):
                change(self._elements.setdefault(array_uid, set()), resource["metadata"]["uid"])
                if not self._elements[array_uid]:
                    del self._elements[array_uid]
                self._requeue(array_uid)

    def _pod_changed(self, old: Json | None, new: Json | None) -> None:
        pod = new or old or {}
        if old and (former := _job_uid(old)):
            self.pods_of[former].pop(pod["metadata"]["name"], None)
            self._requeue(former)
        if new and (uid := _job_uid(new)):
            self.pods_of[uid][pod["metadata"]["name"]] = new
            self._requeue(uid)
        # Pods that are not ours take room too.
        present = new and not _job_uid(new) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        node = pod["spec"].get("nodeName") if present else None
        if self.queue.set_foreign(pod["metadata"]["uid"], node, pod_amounts(pod["spec"]) if node else {}):
            self.admit_soon()
        if elastic.JOB_LABEL in pod["metadata"].get("labels", {}) and not _job_uid(pod):
            self._count_elastic(pod, holds=bool(node))

    def _count_elastic(self, pod: Json, holds: bool) -> None:
        uid, user = pod["metadata"]["uid"], pod["metadata"]["namespace"].removeprefix("user-")
        if holds:
            self.elastic_pods[uid] = pod
        else:
            self.elastic_pods.pop(uid, None)
        self.meter.hold(uid, Account(user, elastic.IN_PLACE_OF_VC, False), pod_gpus(pod["spec"]) * holds)
        self.changed.set()

    def _node_changed(self, old: Json | None, new: Json | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        for listener in self.node_listeners:
            listener(name, new)
        if self.hardware.set_node(name, new):
            self.admit_soon()
        if name in self.hardware.silent_since or not new:
            for reservation in self.queue.allocator.pool.host(name).reservations:
                self._requeue(reservation.holding.terms.job)
            for uid, pods in self.pods_of.items():
                if any(pod["spec"].get("nodeName") == name for pod in pods.values()):
                    self._requeue(uid)

    def _layout_changed(self, old: Json | None, new: Json | None) -> None:
        self.hardware.set_layout(new)
        self.admit_soon()


def _is_readable(job: Job) -> bool:
    """A status that was damaged by hand must stop only its own job. The last readable version keeps its room."""
    try:
        return bool(job.spec and job.status)
    except InvalidJob as error:
        log.error("%s/%s is left alone until its status is mended or it is deleted. %s", job.namespace, job.name, error)
        return False


def _keep(fields: Json, *wanted: str) -> None:
    for key in fields.keys() - wanted:
        del fields[key]


def _trim_pod(pod: Json) -> None:
    spec, status = pod["spec"], pod.get("status", {})
    _keep(spec, "nodeName", "hostname", "containers", "initContainers", "overhead", "resources")
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        _keep(container, "name", "resources", "restartPolicy")
    for container in (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())):
        _keep(container, "name", "state", "imageID", "ready")
    pod["metadata"].pop("annotations", None)
    # This is for the id under which the reports show an elastic job.
    if (owners := pod["metadata"].pop("ownerReferences", None)) and not _job_uid(pod):
        pod["metadata"]["ownerUid"] = owners[0]["uid"]


def _trim_node(node: Json) -> None:
    _keep(node.get("status", {}), "capacity", "allocatable", "conditions")


def _job_uid(pod: Json) -> str | None:
    uid: str | None = pod["metadata"].get("labels", {}).get(UID_LABEL)
    return uid
