"""What a user can do to one job: submit, halt, resume, kill or remove it, or change its priority."""

from contextlib import suppress

from jobkit.client import gpu_images
from jobkit.client.attachments import attach_volumes
from jobkit.client.store import JobStore
from jobkit.client.submitting import Submitter
from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound, Unavailable
from jobkit.model import array, elastic
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job
from jobkit.model.spec import JobSpec
from jobkit.model.status import IDLE, PLACED, Phase
from jobkit.model.submission import Submission
from jobkit.model.volume import KILL_NOTICE
from jobkit_transfer.in_use import Needs
from jobkit_transfer.secrets import storing
from jobkit_transfer.sending import Sender


class JobControl(JobStore):
    def submit(self, submission: Submission) -> Job:
        """Submit the result of `jobkit.formats.load`. The job is created last, so a failure leaves none."""
        return Submitter(self, Sender(self)).submit(submission)

    def submit_copy(self, submission: Submission) -> Job:
        """Submit the result of `jobkit.formats.like`."""
        return self.submit(Sender(self).with_copied_secrets(gpu_images.for_copy(self, submission)))

    def halt(self, name: str, grace: int | None = None, wait: bool = True) -> Job:
        """Let a job save, and return once its pods are gone. A job that finishes first is returned as it ended."""

        def edit(job: Job) -> None:
            if job.finished:
                return
            if isinstance(job, ElasticJob) and not job.preemptible:
                raise Conflict(f"{name} {elastic.NOT_HALTABLE}")
            job.spec.suspend = True
            if grace is not None:
                job.spec.halt_grace_seconds = grace

        job = self.change(name, edit)
        if not wait or job.finished:
            return job
        job = self.until(job, lambda job: not job.spec.suspend or (job.up_to_date and job.is_at_rest))
        if not job.is_at_rest:
            raise Conflict(f"{name} was resumed by someone else before it had halted.")
        return job

    def resume(self, name: str, changes: Submission | None = None) -> Job:
        """Put a halted or failed job back in the queue. `changes` is the result of `jobkit.formats.changed`."""
        return self.until(self._resume(name, changes), lambda job: job.up_to_date and job.phase != Phase.HALTING)

    def _resume(self, name: str, changes: Submission | None, elements: set[int] | None = None) -> Job:
        before = self.get(name)
        wanted = self._prepare_changes(before, changes) if changes else before.spec

        def edit(job: Job) -> None:
            _check_resumable(job)
            for field in set(JobSpec.__struct_fields__) - {"rerun"}:
                if getattr(wanted, field) != getattr(before.spec, field):
                    setattr(job.spec, field, getattr(wanted, field))
            if job.spec.array:
                array.ask_to_resume(job, elements)
            elif job.phase == Phase.FAILED or job.status.reason == IDLE:
                job.spec.rerun = job.status.rerun + 1
            job.spec.suspend = False

        after = self.change(name, edit)
        if changes:
            storing.remove_replaced(self.api, before, after)
        return after

    def _prepare_changes(self, job: Job, changes: Submission) -> JobSpec:
        """Send what the changed job needs, and return its spec. Every refusal comes before the job is touched."""
        changes.check()
        _check_resumable(job)
        if job.phase in PLACED and not job.spec.suspend:
            raise Conflict(f"{job.name} is {job.phase}. To change it, first let it save: jobkit halt {job.name}")
        wanted = job.copy()
        wanted.spec = changes.new_job().spec
        # Only a Failed job's time is counted anew.
        used, limit = 0 if job.phase == Phase.FAILED else job.status.run_seconds, wanted.spec.time_limit_seconds
        if job.status.array:
            used = max((group.run_seconds for group in job.status.array.groups), default=0)
        if limit and limit != job.spec.time_limit_seconds and limit <= used:
            raise InvalidJob(
                f"{job.name} has run for {used} s, and its time limit is for all attempts. Give a longer one."
            )
        self.sharing.check_fit(wanted)
        attach_volumes(self.api, wanted, with_defaults=False)
        if wanted.has_gpus and not job.has_gpus:
            gpu_images.for_resume(self, wanted, changes)
        Sender(self).send_changes(wanted, changes)
        if wanted.spec.code and not job.spec.code:  # A stored job's first code cannot change, not even from none.
            wanted.spec.code, wanted.spec.mended_code = None, wanted.spec.code
        # A job that waits must leave the queue first, and one that is halting must end.
        _check_resumable(self.halt(job.name))
        return wanted.spec

    def kill(self, name: str, wait: bool = True) -> Job:
        def edit(job: Job) -> None:
            job.spec.kill |= not job.finished

        job = self.change(name, edit)
        if job.phase == Phase.HALTING and not job.spec.array:
            with suppress(JobkitError):  # The tasks then end when their grace time does.
                self.volume.touch(f"{job.folder}/{KILL_NOTICE}")
        return self.until(job, lambda job: job.finished) if wait else job

    def set_priority(self, name: str, priority: int, preempt: bool | None = None) -> Job:
        """Change a job's priority. With `preempt` false it halts no other job for room, and None keeps that setting."""

        def edit(job: Job) -> None:
            if isinstance(job, ElasticJob):
                raise Conflict(f"{name} is an AdaptDLJob. AdaptDL shares by speed, and has no priorities.")
            if job.finished and job.phase != Phase.FAILED:
                raise Conflict(f"{name} is {job.phase}, so its priority no longer matters.")
            job.spec.priority, job.spec.preempt = priority, job.spec.preempt if preempt is None else preempt
            if job.phase not in PLACED:
                self.sharing.check_fit(job)

        return self.until(self.change(name, edit), lambda job: job.up_to_date)

    def remove(self, name: str, force: bool = False, purge: bool = False, needs: Needs | None = None) -> Job:
        """Remove a job. `force` kills one that holds hardware. Its files stay on the volume unless `purge` is set.

        A purge first lists the other jobs, in case one needs those files. Purges that share `needs` share that list.
        """
        job = latest = self.get(name)
        needs = needs or Needs(self.jobs)
        if job.spec.element:
            raise Conflict(f"{name} is an element of an array. Name it as {job.title}.")
        if purge and not force:
            needs.check_purge(job, [job.folder])
        # Another client may remove it first, or a request of ours whose reply was lost. The name may then be reused.
        with suppress(NotFound):
            while latest.uid == job.uid:
                if (job := latest).phase in PLACED and not force:
                    raise Conflict(f"{name} is {job.phase}. Halt or kill it first, or add --force.")
                if self.has_own_claim(job) and job.status.attempt and not purge:
                    raise Conflict(f"{name}'s checkpoints are on a claim that is deleted with it. Add --purge.")
                if job.phase in PLACED and not self._has_no_scheduler(job):
                    job = self.kill(name)
                with suppress(Conflict):  # The job has changed, and may be about to start.
                    self.api.call_with_retries("DELETE", job.path, {"preconditions": job.preconditions})
                    break
                latest = self.get(name)
        needs.removed_uids.add(job.uid)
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
        """Return whether the job's checkpoints are somewhere other than the user's volume."""
        storage_class = job.given.get("storage_class") if isinstance(job, ElasticJob) else None
        return storage_class is not None and storage_class != self.cluster()["storageClass"]


def _check_resumable(job: Job) -> None:
    if job.phase in (Phase.SUCCEEDED, Phase.KILLED) or job.spec.kill:
        ending = "has succeeded" if job.phase == Phase.SUCCEEDED else "was killed"
        raise Conflict(f"{job.name} {ending}, so it cannot be resumed. For a new one: jobkit submit --from {job.name}")
