"""A user's jobs."""

import difflib
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from jobkit import __version__
from jobkit.api import Api, patiently
from jobkit.client.changes import check_secret_files, check_time_left, prepare, with_secrets_of_its_own
from jobkit.client.logs import LogLine, read_logs
from jobkit.client.pipelines import Pipelines
from jobkit.client.services import Services
from jobkit.client.sharing import Sharing
from jobkit.client.submitting import Submitter
from jobkit.errors import Conflict, JobkitError, NotFound, TimedOut, Unavailable
from jobkit.model import CLUSTER_INFO, INDEX_LABEL, ROLE_LABEL, SYSTEM_NAMESPACE, Json, elastic, jobs_path
from jobkit.model.elastic import ElasticJob, as_job
from jobkit.model.job import Job, task_name
from jobkit.model.status import PLACED, Phase
from jobkit.model.submission import Submission
from jobkit.model.volume import KILL_NOTICE, SUPERVISOR
from jobkit.progress import Progress
from jobkit_transfer import in_use
from jobkit_transfer.secrets import storing
from jobkit_transfer.volume import Volume

if TYPE_CHECKING:
    from jobkit_transfer.secrets.scrubbing import Scrubbed

SILENT_SCHEDULER_SECONDS = 15


class Client:
    """Every method raises a `jobkit.errors.JobkitError` on failure."""

    def __init__(
        self, kubeconfig: str | None = None, namespace: str | None = None, progress: Progress | None = None
    ) -> None:
        self._api = Api(kubeconfig, namespace)
        self._jobs, self._elastic_jobs = jobs_path(self._api.namespace), elastic.jobs_path(self._api.namespace)
        self._progress = progress or Progress()
        self._warned_of_version = False
        self.volume = Volume(self._api, self._progress, self.jobs)
        self.sharing = Sharing(self._api)
        self.pipelines = Pipelines(self, self._api, self._progress)
        self.services = Services(self, self._api, self._progress)

    def cluster(self) -> Json:
        """What the cluster publishes about itself: version, defaultImage, registry, storageClass and more."""
        try:
            found = self._api.call("GET", f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{CLUSTER_INFO}")
        except NotFound as error:
            raise NotFound("jobkit is not installed on this cluster. Check KUBECONFIG, or run site.yml.") from error
        settings: Json = json.loads(found["data"]["cluster.json"])
        # An older command keeps working on every later cluster, but not the other way round.
        if _release(settings["version"]) < _release(__version__) and not self._warned_of_version:
            self._warned_of_version = True
            self._progress.note(
                f"warning: jobkit {__version__} is newer than the cluster, which runs {settings['version']} and will "
                "refuse what it does not know. Install that version, or ask your operator to run the newer site.yml."
            )
        return settings

    def submit(self, submission: Submission) -> Job:
        """Takes the result of `jobkit.formats.load`. The job is created last, so a failure leaves none."""
        return Submitter(self, self._api, self._progress).submit(submission)

    def submit_copy(self, submission: Submission) -> Job:
        """Takes the result of `jobkit.formats.like`."""
        check_secret_files(self.volume, copy := with_secrets_of_its_own(self._api, submission))
        return self.submit(copy)

    def scrub(self, dry_run: bool = False) -> "Scrubbed":
        """Remove from the volume the secret files that jobkit 0.1.0 uploaded with the code."""
        from jobkit_transfer.secrets.scrubbing import scrub

        return scrub(self, self._api, self._progress, dry_run)

    def jobs(self) -> list[Job]:
        """Oldest first."""
        try:
            items = self._api.call("GET", self._jobs)["items"]
        except NotFound:
            self.cluster()
            raise
        with suppress(NotFound):
            items += self._api.call("GET", self._elastic_jobs)["items"]
        return [as_job(item) for item in sorted(items, key=lambda item: item["metadata"]["creationTimestamp"])]

    def get(self, name: str) -> Job:
        valid = name.isascii() and name.replace("-", "").isalnum()
        for collection in (self._jobs, self._elastic_jobs) if valid else ():
            with suppress(NotFound):
                return as_job(self._api.call("GET", f"{collection}/{name}"))
        close = difflib.get_close_matches(name, [job.name for job in self.jobs()], 1)
        raise NotFound(f"There is no job {name!r}. " + (f"Did you mean {close[0]}?" if close else "See `jobkit ls`."))

    def halt(self, name: str, grace: int | None = None, wait: bool = True) -> Job:
        """Returns once the pods are gone. A job that finishes first is returned as it ended."""

        def change(job: Job) -> Json | None:
            if isinstance(job, ElasticJob) and not job.preemptible and not job.finished:
                raise Conflict(f"{name} {elastic.NOT_HALTABLE}")
            return None if job.finished else {"suspend": True} | ({} if grace is None else {"haltGraceSeconds": grace})

        job = self.change(name, change)
        if not wait or job.finished:
            return job
        job = self.until(job, lambda job: not job.spec["suspend"] or (job.up_to_date and _is_at_rest(job)))
        if not _is_at_rest(job):
            raise Conflict(f"{name} was resumed by someone else before it had halted.")
        return job

    def resume(self, name: str, changes: Submission | None = None) -> Job:
        """Returns once the job is back in the queue. A Failed job runs again from its checkpoint.

        `changes` is the result of `jobkit.formats.changed`.
        """
        before = self.get(name)
        fields = self._make_ready_for(changes, before) if changes else {}

        def change(job: Job) -> Json:
            _check_resumable(job)
            rerun = {"rerun": job.status["rerun"] + 1} if job.phase == Phase.FAILED else {}
            return fields | {"suspend": False} | rerun

        after = self.change(name, change)
        if fields:
            storing.remove_replaced(self._api, before, after)
        return self.until(after, lambda job: job.up_to_date and job.phase != Phase.HALTING)

    def _make_ready_for(self, changes: Submission, job: Job) -> Json:
        """Returns the fields that change. Whatever can be refused is tried before the job is touched."""
        changes.check()
        _check_resumable(job)
        if job.phase in PLACED and not job.spec["suspend"]:
            raise Conflict(f"{job.name} is {job.phase}. To change it, first let it save: jobkit halt {job.name}")
        wanted = Job(changes.resource)
        check_time_left(job, wanted)
        self.sharing.check_fit(wanted)
        submitter = Submitter(self, self._api, self._progress)
        fields = prepare(self._api, submitter, self.cluster(), job, changes)
        _check_resumable(self.halt(job.name))  # one that waits leaves the queue, and one that halts gets time to end
        return {key: value for key, value in fields.items() if key not in ("suspend", "rerun")}

    def kill(self, name: str, wait: bool = True) -> Job:
        job = self.change(name, lambda job: None if job.finished else {"kill": True})
        if job.phase == Phase.HALTING:
            with suppress(JobkitError):  # the tasks then end when their grace time does
                self.volume.touch(f"{job.folder}/{KILL_NOTICE}")
        return self.until(job, lambda job: job.finished) if wait else job

    def set_priority(self, name: str, priority: int, preempt: bool | None = None) -> Job:
        """With `preempt` false, it moves up the queue but halts no job of its virtual cluster. None keeps it."""

        def change(job: Job) -> Json:
            if isinstance(job, ElasticJob):
                raise Conflict(f"{name} is an AdaptDLJob. AdaptDL shares by speed, and has no priorities.")
            if job.finished and job.phase != Phase.FAILED:
                raise Conflict(f"{name} is {job.phase}, so its priority no longer matters.")
            wanted: Json = {"priority": priority} | ({} if preempt is None else {"preempt": preempt})
            if job.phase not in PLACED:
                self.sharing.check_fit(Job({**job.resource, "spec": job.spec | wanted}))
            return wanted

        return self.until(self.change(name, change), lambda job: job.up_to_date)

    def wait(self, name: str, phase: Phase | None = None, timeout: float | None = None) -> Job:
        """Until the job has finished, or reaches `phase` before that. A halted job has not finished."""
        return self.until(self.get(name), lambda job: job.finished or (job.up_to_date and job.phase == phase), timeout)

    def remove(self, name: str, force: bool = False, purge: bool = False) -> Job:
        """`force` kills a job that holds hardware. Its files stay on the volume unless `purge` is set."""
        job = latest = self.get(name)
        if purge and not force:
            others = [other for other in self.jobs() if other.uid != job.uid]
            in_use.check_unneeded(self.volume, others, [job.folder], "delete", by_links=False)
        # Another client may remove it first, or a request of ours whose reply was lost. The name may then be reused.
        with suppress(NotFound):
            while latest.uid == job.uid:
                if (job := latest).phase in PLACED and not force:
                    raise Conflict(f"{name} is {job.phase}. Halt or kill it first, or add --force.")
                if self.has_own_claim(job) and job.status["attempt"] and not purge:
                    raise Conflict(f"{name}'s checkpoints are on a claim that is deleted with it. Add --purge.")
                if job.phase in PLACED and not self._has_no_scheduler(job):
                    job = self.kill(name)
                # Only as it was just seen: it may be about to start.
                unchanged = {key: job.resource["metadata"][key] for key in ("uid", "resourceVersion")}
                with suppress(Conflict):
                    self._api.insist("DELETE", f"{job.collection(job.namespace)}/{name}", {"preconditions": unchanged})
                    break
                latest = self.get(name)
        try:
            with suppress(NotFound):
                if purge:
                    self.volume.delete(job.folder, force=True)
        except Unavailable as error:
            raise Unavailable(
                f"{name} is removed, but not its files. {error} Use `jobkit rm :{job.folder}`."
            ) from error
        return job

    def has_own_claim(self, job: Job) -> bool:
        """Whether its checkpoints are elsewhere than on the user's volume."""
        return "storageClass" in job.spec and job.spec["storageClass"] != self.cluster()["storageClass"]

    def logs(
        self,
        name: str,
        task: str | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        redraws: bool = False,
    ) -> Iterator[LogLine]:
        """`task` is a role or one task, such as worker-0. `follow` goes on until the job halts or finishes.

        A progress bar is one line, in its last state. With `redraws`, its states until then come too, as `Redraw`s.
        """
        job = self.get(name)
        if attempt is not None and not follow and not 0 < attempt <= job.status.get("attempt", 0):
            raise NotFound(f"{name} has had {job.status.get('attempt', 0)} attempt(s), counted from 1.")
        tasks = {f"{role}-{index}" for role, spec in job.roles.items() for index in range(spec["replicas"])}
        tasks |= set(map(task_name, job.status.get("tasks", [])))
        if task and task not in tasks | job.roles.keys():
            raise NotFound(
                f"{name} has no task {task!r}. Name a role ({', '.join(job.roles)}) or a task, like {min(tasks)}."
            )
        pattern = f"{attempt or '*'}/{task if task in tasks else f'{task}-[0-9]*' if task else '*'}.log"
        return read_logs(
            self.volume, job.folder, pattern, tail, lambda: follow and not _is_at_rest(self.get(name)), redraws
        )

    def execute(self, name: str, command: list[str], task: str | None = None) -> int:
        """Run a command beside a task, on this process's standard streams. Returns its exit code."""
        from jobkit.client.terminal import run_in_pod

        pod = self.pod_of(name, task)
        return run_in_pod(
            self._api, pod["metadata"]["name"], pod["spec"]["containers"][0]["name"], [*SUPERVISOR, "enter", *command]
        )

    def pod_of(self, name: str, task: str | None = None) -> Json:
        """Of a running task. `task` may be a role, for its first."""
        job = self.get(name)
        running = [each for each in job.status.get("tasks", []) if each["state"] == "Running"]
        pods = {_task_of(pod): pod for pod in self._pods(job)}
        chosen = next((task_name(each) for each in running if task in (None, task_name(each), each["role"])), None)
        if chosen is None or chosen not in pods:
            state = (
                f"Its running tasks are {', '.join(map(task_name, running[:8]))}" if running else f"It is {job.phase}"
            )
            raise Conflict(f"{name} has no running task{f' {task}' if task else ''}. {state}.")
        return pods[chosen]

    def start_notices(self, job: Job) -> dict[str, str]:
        """What the hosts last said of tasks that have not started: pulling an image, a missing mount."""
        pending = {p["metadata"]["name"]: _task_of(p) for p in self._pods(job) if p["status"]["phase"] == "Pending"}
        events = self._api.call("GET", f"/api/v1/namespaces/{job.namespace}/events")["items"] if pending else []
        ordered = sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))
        return {
            pending[name]: event["message"]
            for event in ordered
            if (name := event["involvedObject"].get("name")) in pending
        }

    def _pods(self, job: Job) -> list[Json]:
        path = f"/api/v1/namespaces/{job.namespace}/pods"
        return list(self._api.call("GET", path, labelSelector=job.pod_selector)["items"])

    def change(self, name: str, decide: Callable[[Job], Json | None]) -> Job:
        """Patch the spec, provided that the job is still as `decide` saw it."""
        change: Json | None = None
        while True:
            job = self.get(name)
            # After a conflict, the change may turn out to be there already, from a request whose reply was lost.
            change = change if change and _has(job, change) else decide(job)
            if not change or _has(job, change):
                return job
            patch = job.patch_for(change)
            patch.setdefault("metadata", {})["resourceVersion"] = job.resource["metadata"]["resourceVersion"]
            with suppress(Conflict):
                return as_job(self._api.insist("PATCH", f"{job.collection(job.namespace)}/{name}", patch))

    def until(self, job: Job, reached: Callable[[Job], bool], timeout: float | None = None) -> Job:
        """Follow a job until `reached` says so."""
        if not job.up_to_date and not reached(job) and self._has_no_scheduler(job):
            raise Conflict(f"{job.name} {elastic.NO_SCHEDULER}")
        began = time.monotonic()
        deadline, shown = began + (math.inf if timeout is None else timeout), ""
        while not reached(job):
            if not job.up_to_date:
                silent = time.monotonic() - began > SILENT_SCHEDULER_SECONDS
                news = "The scheduler has not answered yet. The request stands; Ctrl-C only stops waiting." * silent
            else:
                news = f"{job.phase}: {job.status['message']}"
            if news and news != shown:
                self._progress.note(shown := news)
            if time.monotonic() >= deadline:
                raise TimedOut(f"{job.name} is still {job.phase} after {timeout:g} s.")
            job = patiently(partial(self._next_version, job, deadline), deadline)
        return job

    def _has_no_scheduler(self, job: Job) -> bool:
        """AdaptDL is uninstalled with the last elastic node, and its jobs stay."""
        return isinstance(job, ElasticJob) and not patiently(self.cluster).get("elasticImage")

    def _next_version(self, job: Job, deadline: float) -> Job:
        seconds = min(deadline - time.monotonic(), SILENT_SCHEDULER_SECONDS + 1)
        version, selector = job.resource["metadata"]["resourceVersion"], f"metadata.name={job.name}"
        collection = job.collection(job.namespace)
        for event in self._api.watch(collection, seconds, fieldSelector=selector, resourceVersion=version):
            if event["type"] == "MODIFIED":
                return as_job(event["object"])
            if event["type"] == "ERROR":  # that version is too old to watch from
                time.sleep(1)
            break
        with suppress(NotFound):
            if (latest := self.get(job.name)).uid == job.uid:
                return latest
        raise NotFound(f"{job.name} was removed.")


def _has(job: Job, fields: Json) -> bool:
    return all(job.spec.get(key) == value for key, value in fields.items())


def _check_resumable(job: Job) -> None:
    if job.phase in (Phase.SUCCEEDED, Phase.KILLED) or job.spec["kill"]:
        ending = "has succeeded" if job.phase == Phase.SUCCEEDED else "was killed"
        raise Conflict(f"{job.name} {ending}, so it cannot be resumed. For a new one: jobkit submit --from {job.name}")


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _task_of(pod: Json) -> str:
    labels = pod["metadata"]["labels"]
    return f"{labels[ROLE_LABEL]}-{labels[INDEX_LABEL]}"


def _is_at_rest(job: Job) -> bool:
    return job.finished or (job.phase == Phase.HALTED and job.spec["suspend"])
