"""Reading, patching and watching the jobs that the API server stores for a user."""

import json
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from packaging.version import Version

from jobkit import __version__
from jobkit.api import Api, Kubeconfig, retry_through_outage
from jobkit.client.sharing import Sharing
from jobkit.errors import Conflict, InvalidJob, NotFound, TimedOut
from jobkit.model import ARRAY_LABEL, CLUSTER_INFO, PIPELINE_LABEL, Json, elastic, jobs_path
from jobkit.model.array import Elements, element_name, split_name
from jobkit.model.elastic import ElasticJob, as_job
from jobkit.model.job import Job
from jobkit.model.reports import CONFIG_MAPS
from jobkit.model.status import Phase
from jobkit.progress import Progress
from jobkit.text import closest
from jobkit_transfer.volume import Volume

SILENT_SCHEDULER_SECONDS = 15


class JobStore:
    def __init__(self, kubeconfig: Kubeconfig, namespace: str | None, progress: Progress | None) -> None:
        self.api, self.progress = Api(kubeconfig, namespace), progress or Progress()
        self.volume, self.sharing = Volume(self.api, self.progress, self.jobs), Sharing(self.api)
        self._jobs, self._elastic_jobs = jobs_path(self.api.namespace), elastic.jobs_path(self.api.namespace)
        self._warned_of_version = False

    def cluster(self) -> Json:
        """Return what the cluster publishes about itself: version, defaultImage, registry, storageClass and more."""
        try:
            settings: Json = json.loads(self.api.call("GET", f"{CONFIG_MAPS}/{CLUSTER_INFO}")["data"]["cluster.json"])
        except NotFound as error:
            raise NotFound("jobkit is not installed on this cluster. Check KUBECONFIG, or run site.yml.") from error
        # An older command keeps working on every later cluster, but not the other way round.
        if Version(settings["version"]).release[:2] < Version(__version__).release[:2] and not self._warned_of_version:
            self._warned_of_version = True
            self.progress.note(
                f"warning: jobkit {__version__} is newer than the cluster, which runs {settings['version']} and will "
                "refuse what it does not know. Install that version, or ask your operator to run the newer site.yml."
            )
        return settings

    def jobs(self) -> list[Job]:
        """Return the user's jobs, oldest first. An array is one job."""
        try:
            items = self.api.call("GET", self._jobs, labelSelector=f"!{ARRAY_LABEL}")["items"]
        except NotFound:
            self.cluster()
            raise
        with suppress(NotFound):
            items += self.api.call("GET", self._elastic_jobs)["items"]
        return sorted(map(as_job, items), key=lambda job: job.metadata.creation_timestamp or "")

    def follow_jobs(self, seconds: float) -> Iterator[list[Job]]:
        """Yield the jobs now, and then after each change or that many seconds."""
        self.cluster()

        def wait_for_change(version: str) -> None:
            next(self.api.watch(self._jobs, seconds, labelSelector=f"!{ARRAY_LABEL}", resourceVersion=version), None)

        while True:
            page = retry_through_outage(partial(self.api.call, "GET", self._jobs, None, limit="1"))
            yield retry_through_outage(self.jobs)
            retry_through_outage(partial(wait_for_change, page["metadata"]["resourceVersion"]))

    def find(self, name: str, except_in: str = "") -> Job | None:
        is_valid = name.isascii() and name.replace("-", "").isalnum()
        for collection in (it for it in (self._jobs, self._elastic_jobs) if is_valid and it != except_in):
            with suppress(NotFound):
                return as_job(self.api.call("GET", f"{collection}/{name}"))
        return None

    def get(self, name: str) -> Job:
        """Return a job, or one element of an array, which is named ARRAY.INDEX."""
        if parts := split_name(name):
            chosen, index = Elements.of(self.get(parts[0]), parts[1]), min(parts[1])
            if len(chosen.indexes) > 1:
                raise InvalidJob(f"{name} names several elements. Name one, such as {chosen.job.name}.{index}.")
            return self.find(element_name(chosen.job, index)) or chosen.as_job(index)
        if job := self.find(name):
            return job
        close = closest(name, [job.name for job in self.jobs()])
        raise NotFound(f"There is no job {name!r}. " + (f"Did you mean {close}?" if close else "See `jobkit ls`."))

    def labelled(self, label: str, value: str) -> list[Job]:
        if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            return []
        selector = f"{label}={value},!{ARRAY_LABEL}"
        return [Job(item) for item in self.api.call("GET", self._jobs, labelSelector=selector)["items"]]

    def has_pipeline(self, name: str) -> bool:
        return bool(self.api.call("GET", self._jobs, labelSelector=f"{PIPELINE_LABEL}={name}", limit="1")["items"])

    def names_in_use(self) -> set[str]:
        return {name for job in self.jobs() for name in (job.name, job.labels.get(PIPELINE_LABEL)) if name}

    def change(self, name: str, edit: Callable[[Job], None]) -> Job:
        """Store what `edit` does to a copy of the job. If the job has changed meanwhile, `edit` is called again."""
        if element := (job := self.get(name)).spec.element:
            raise Conflict(f"{job.title} is an element, and its array decides this. Name {element.array} instead.")
        while True:
            edit(edited := job.copy())
            if not (patch := job.patch_to(edited)):
                return job
            metadata = patch.get("metadata", {}) | {"resourceVersion": job.metadata.resource_version}
            with suppress(Conflict):
                return as_job(self.api.call_with_retries("PATCH", job.path, patch | {"metadata": metadata}))
            # The conflict may be with our own request, if its reply was lost.
            if _is_applied(patch, (job := self.get(name)).resource):
                return job

    def wait(self, name: str, phase: Phase | None = None, timeout: float | None = None) -> Job:
        """Wait until the job has finished, or reaches `phase` before that. A halted job has not finished."""
        return self.until(self.get(name), lambda job: job.finished or (job.up_to_date and job.phase == phase), timeout)

    def until(
        self, job: Job, reached: Callable[[Job], bool], timeout: float | None = None, quietly: bool = False
    ) -> Job:
        """Watch a job until `reached` is true of it, and report each change of its phase."""
        if not job.up_to_date and not reached(job) and self._has_no_scheduler(job):
            raise Conflict(f"{job.name} {elastic.NO_SCHEDULER}")
        began = time.monotonic()
        deadline, shown = began + (math.inf if timeout is None else timeout), ""
        while not reached(job):
            if not job.up_to_date:
                silent = time.monotonic() - began > SILENT_SCHEDULER_SECONDS
                news = "The scheduler has not answered yet. The request stands; Ctrl-C only stops waiting." * silent
            else:
                news = f"{job.phase}: {job.status.message}"
            if news and news != shown and not quietly:
                self.progress.note(shown := news)
            if time.monotonic() >= deadline:
                raise TimedOut(f"{job.name} is still {job.phase} after {timeout:g} s.")
            job = retry_through_outage(partial(self._next_version, job, deadline), deadline)
        return job

    def _has_no_scheduler(self, job: Job) -> bool:
        """AdaptDL is uninstalled with the last elastic node, and its jobs stay."""
        return isinstance(job, ElasticJob) and not retry_through_outage(self.cluster).get("elasticImage")

    def _next_version(self, job: Job, deadline: float) -> Job:
        seconds = min(deadline - time.monotonic(), SILENT_SCHEDULER_SECONDS + 1)
        query = {"fieldSelector": f"metadata.name={job.name}", "resourceVersion": job.metadata.resource_version}
        for event in self.api.watch(job.collection(job.namespace), seconds, **query):
            if event["type"] == "MODIFIED":
                return as_job(event["object"])
            if event["type"] == "ERROR":  # That version is too old to watch from.
                time.sleep(1)
            break
        if (latest := self.find(job.name)) and latest.uid == job.uid:
            return latest
        raise NotFound(f"{job.name} was removed.")


def _is_applied(patch: object, stored: object) -> bool:
    if isinstance(patch, dict) and isinstance(stored, dict):
        return all(_is_applied(value, stored.get(key)) for key, value in patch.items())
    return patch == stored
