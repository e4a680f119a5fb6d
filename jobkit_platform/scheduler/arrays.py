"""Makes the TrainingJobs of an array's elements match the array's recorded status."""

from contextlib import suppress

from jobkit.errors import Conflict, Forbidden, InvalidJob, NotFound
from jobkit.model import array, jobs_path
from jobkit.model.job import Job
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.scheduler.cluster import Cluster
from jobkit_platform.scheduler.lifecycle.elements import ArrayBuilder

# An element that waits or runs follows its array in these settings. It gets the others when it next starts.
FOLLOWED = ("priority", "preempt", "lazy_preemption", "halt_grace_seconds")


class ElementControl:
    def __init__(self, api: AsyncApi, cluster: Cluster) -> None:
        self._api, self._cluster = api, cluster
        # Array's uid -> why the API server would not create its next element.
        self.refusals: dict[str, str] = {}

    async def apply(self, job: Job, plan: ArrayBuilder, elements: dict[int, Job]) -> None:
        for index, element in elements.items():
            if element.is_at_rest:
                await self._delete(element)
            else:
                await self._update(element, job, plan.wishes(index))
        self.refusals.pop(job.uid, None)
        # They are made one by one, so that they stand in line in the order of their indexes.
        for index in plan.due:
            resource = array.element_resource(job, index, plan.states[index])
            try:
                self._cluster.job_informer.remember(await self._api.call("POST", jobs_path(job.namespace), resource))
            except (Forbidden, InvalidJob) as error:
                self.refusals[job.uid] = str(error)
                return

    async def remove_all(self, uid: str) -> None:
        self.refusals.pop(uid, None)
        for element in self._cluster.elements(uid).values():
            assert element.spec.element
            stored = self._cluster.job_informer.items.get(f"{element.namespace}/{element.spec.element.array}")
            if stored and stored["metadata"]["uid"] == uid and "deletionTimestamp" not in stored["metadata"]:
                return  # The array exists, and only its status cannot be read.
            with suppress(NotFound, Conflict):
                await self._api.call("DELETE", element.path, {"preconditions": {"uid": element.uid}})

    async def _delete(self, element: Job) -> None:
        with suppress(NotFound):
            await self._api.call("DELETE", element.path, {"preconditions": element.preconditions})

    async def _update(self, element: Job, job: Job, wishes: dict[str, bool]) -> None:
        wanted = {name: getattr(job.spec, name) for name in FOLLOWED} | wishes
        if all(getattr(element.spec, name) == value for name, value in wanted.items()):
            return
        edited = element.copy()
        for name, value in wanted.items():
            setattr(edited.spec, name, value)
        with suppress(NotFound):
            patch = element.patch_to(edited) | {"metadata": {"uid": element.uid}}
            self._cluster.job_informer.remember(await self._api.call("PATCH", element.path, patch))
