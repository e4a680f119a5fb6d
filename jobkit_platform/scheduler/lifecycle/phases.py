"""The job's phases, across its attempts."""

from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from jobkit.model.job import Job
from jobkit.model.quantities import seconds, timestamp
from jobkit.model.status import FINISHED, HUNG, IDLE, PLACED, AttemptStatus, Phase, Stopping, TaskState
from jobkit_platform.common.pod_state import OUTAGES, SIGNALLED, TURNED_AWAY
from jobkit_platform.common.portable.protocol import GPU_FAULT, REQUEUED
from jobkit_platform.scheduler.lifecycle import demands, grace, marks, size_limits, verdict
from jobkit_platform.scheduler.lifecycle.attempt import Attempt, Facts
from jobkit_platform.scheduler.lifecycle.builder import Builder
from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.pool import Placement

# These are for a job that is turned away or signalled. An attempt that lasts this long was no false start.
MAX_FALSE_STARTS, FALSE_START_SECONDS = 5, 3600
# After each setback in a row, a job waits this much longer before it is placed again.
SETBACK_SECONDS, MAX_SETBACK_SECONDS = 15, 600
PREEMPTED = "Preempted"


@dataclass(frozen=True)
class Tenure:
    """It describes the job's right to the hardware that it is on."""

    borrowing: bool = False
    evicted_by: Terms | None = None
    # The most that a job may take to stop, if that keeps an owner waiting.
    grace_seconds: int = 300
    # Whether a job waits that could preempt this one, and may have let it pass for that reason.
    outranked: bool = False


class StatusBuilder(Builder):
    def __init__(self, job: Job, facts: Facts, tenure: Tenure | None = None) -> None:
        super().__init__(job, facts)
        self._tenure = tenure or Tenure()
        self._attempt = Attempt(job, self.status, facts)
        self.deadlines = self._attempt.deadlines
        # Whether the job is held back by nothing but a lack of room.
        self.wants_room = False

    def advance(self) -> None:
        if not self.status.history:
            self._take_over_the_past()
            self._enqueue("Submitted", "Submitted.")
        if self.phase in PLACED:
            self._run()
        if self.phase not in PLACED:
            self._idle()

    def groups(self) -> list[Group]:
        return demands.groups(self._job, self.status)

    def start(self, placement: Placement) -> None:
        if self.phase == Phase.QUEUED:
            self._attempt.open()
        self._attempt.place(placement)
        self.enter(*self._attempt.progress())
        self.wants_room = bool(self.groups())

    def _take_over_the_past(self) -> None:
        """An element's attempts are counted on from its last TrainingJob's, since its logs and leases go by them."""
        if past := self._job.spec.element:
            status = self.status
            status.attempt, status.retries, status.run_seconds = past.attempts, past.retries, past.run_seconds
            status.lost_attempts = list(past.lost_attempts)

    def _enqueue(self, reason: str, message: str) -> None:
        self.status.queued_at = timestamp(self._facts.now)
        self.status.queued_version = int(self._job.metadata.resource_version)
        self.enter(Phase.QUEUED, reason, message)

    def _run(self) -> None:
        attempt = self._attempt
        grace.keep_promise(self._job.spec, attempt.record)
        attempt.observe()
        stopping = self.status.stopping or attempt.reason_to_stop() or self._end_of_lingering() or self._eviction()
        stopping = stopping or marks.gpu_fault(self._job, self.status, self._facts.observed) or self._watch()
        if not stopping:
            self.wants_room = any(task.state == TaskState.WAITING for task in attempt.tasks)
            return
        allowed = self._grace()
        stopping = self.status.stopping = replace(self._revised(stopping), grace_seconds=allowed)
        attempt.observe()
        if self._facts.pods:
            ending = stopping.outcome in (Phase.SUCCEEDED, Phase.FAILED)
            phase = self.phase if ending else Phase.HALTING
            cut = allowed < self._job.spec.halt_grace_seconds and not self._job.spec.kill
            limit = f", for at most {allowed} s" if cut else ""
            self.enter(phase, stopping.reason, f"{stopping.message} Waiting for the tasks to stop{limit}.")
            return
        self.status.stopping, self.status.yields = None, False
        attempt.close(stopping)
        if stopping.reason == REQUEUED:  # That is how a program asks for its time limit anew.
            self.status.run_seconds = 0
        if stopping.outcome == Phase.FAILED and self._may_retry(stopping):
            self.status.retries += 1
            self._enqueue("Retrying", stopping.message)
        elif self._times_in_a_row(TURNED_AWAY, SIGNALLED, GPU_FAULT) >= MAX_FALSE_STARTS:
            self.enter(Phase.FAILED, stopping.reason, stopping.message)
        else:
            self.enter(stopping.outcome, stopping.reason, stopping.message)

    def _watch(self) -> Stopping | None:
        """Show how a job that goes on is doing. Return why it should stop, if it hangs."""
        phase, reason, message = self._attempt.progress()
        self.status.yields = False
        runs = reason == Phase.RUNNING
        if runs and (found := marks.mark(self._job, self.status, self._facts.observed, self._facts.now)):
            if found.stopping:
                return found.stopping
            reason, message = found.reason, found.message
        self.enter(phase, reason, message)
        return None

    def _grace(self) -> int:
        """Return the time that the tasks get to stop. Once they are stopping, it cannot rise."""
        spec, tenure, stopping = self._job.spec, self._tenure, self.status.stopping
        if stopping:
            most = spec.halt_grace_seconds if stopping.grace_seconds is None else stopping.grace_seconds
        else:
            most = grace.capped(spec, self._attempt.longest_grace())
            if tenure.outranked:
                most = min(most, max(tenure.grace_seconds, grace.promised(spec, self.status)))
        return min(most, tenure.grace_seconds) if tenure.borrowing or tenure.evicted_by else most

    def _end_of_lingering(self) -> Stopping | None:
        """A job that has succeeded lets its other tasks end by themselves, but not beyond its time limit."""
        if self._attempt.record.succeeded_at and self._attempt.time_is_up():
            return verdict.success(self._job, self._attempt.tasks)
        return None

    def _eviction(self) -> Stopping | None:
        if not (by := self._tenure.evicted_by):
            return None
        if self._job.status.yields and self._job.spec.priority >= 0:
            cause = f"its GPUs were idle, and a job of {by.user} needed them"
            # An element of an array has no rest of its own, and so goes to the end of the line.
            if not self._job.spec.element:
                return Stopping(
                    Phase.HALTED, IDLE, f"Halted, because {cause}. To go on: jobkit resume {self._job.name}"
                )
        elif by.vc == self._job.spec.virtual_cluster and self._job.spec.priority >= 0:
            cause = f"a job of {by.user} has priority {by.priority}"
        else:
            cause = f"a job of {by.user} in {by.vc} needs the hardware that this one borrowed"
        return Stopping(Phase.QUEUED, PREEMPTED, f"Preempted: {cause}. It resumes by itself.")

    def _revised(self, stopping: Stopping) -> Stopping:
        stopping = verdict.with_root_cause(stopping, self._attempt.tasks)
        if stopping.reason in ("Error", "Interrupted"):  # A program dies of its card's fault before that is known here.
            stopping = marks.gpu_fault(self._job, self.status, self._facts.observed) or stopping
        if stopping.outcome in (Phase.SUCCEEDED, Phase.FAILED):
            return stopping
        # The tasks may turn out to have finished before the signal reached them.
        finished = verdict.success(self._job, self._attempt.tasks)
        return finished or (verdict.KILLED if self._job.spec.kill else stopping)

    def _times_in_a_row(self, *reasons: str) -> int:
        """Return how many attempts, up to the latest and since any rerun, have soon ended for one of these."""

        def counts(attempt: AttemptStatus) -> bool:
            if attempt.reason not in reasons or attempt.number <= self.status.rerun_after:
                return False
            lasted = seconds(attempt.ended_at) - seconds(attempt.started_at)
            return attempt.reason in OUTAGES or lasted < FALSE_START_SECONDS

        return sum(1 for _ in takewhile(counts, reversed(self.status.attempts)))

    def _requeues_in_a_row(self) -> int:
        """A job that only ever requeues itself must not do so in a tight loop."""
        return max(0, self._times_in_a_row(REQUEUED) - 1)

    def _may_retry(self, stopping: Stopping) -> bool:
        incurable = stopping.reason in ("InvalidTemplate", "ImagePull", "TimeLimit", HUNG)
        return not incurable and self.status.retries < self._job.spec.max_retries

    def _idle(self) -> None:
        spec, status = self._job.spec, self.status
        if self.phase == Phase.FAILED and spec.rerun > status.rerun:
            status.retries, status.run_seconds, status.rerun_after, status.finished_at = 0, 0, status.attempt, ""
            self._enqueue("Rerun", "Running again, from the last checkpoint.")
        stays_idle = status.reason == IDLE and spec.rerun <= status.rerun and not (spec.kill or spec.suspend)
        status.rerun = spec.rerun
        if self.phase in FINISHED or stays_idle:
            return
        if spec.kill or spec.suspend:
            wish = verdict.KILLED if spec.kill else verdict.HALTED
            self.enter(wish.outcome, wish.reason, wish.message)
            return
        if self.phase == Phase.HALTED:
            self._enqueue("Resumed", "Resumed.")
        # Its roles may have changed while it was out of the queue.
        unchecked = not status.images or self._job.phase != Phase.QUEUED
        if unchecked and (problem := size_limits.why_too_big(self._job)):
            self.enter(Phase.FAILED, "InvalidTemplate", problem)
            return
        if self._facts.pods:
            self.enter(Phase.QUEUED, "OldPodsRemain", "Waiting for the last attempt's pods to go.")
            return
        if times := self._times_in_a_row(TURNED_AWAY, SIGNALLED, *OUTAGES) or self._requeues_in_a_row():
            last = status.attempts[-1]
            again = seconds(last.ended_at) + min(SETBACK_SECONDS * times, MAX_SETBACK_SECONDS)
            if self._facts.now < again:
                self.deadlines.append(again)
                self.enter(Phase.QUEUED, last.reason, f"{last.message} It will be placed again.")
                return
        self.wants_room = self._may_begin()
