"""The job's phases, across its attempts."""

import math
import pickle
from dataclasses import dataclass
from itertools import takewhile

from jobkit.model import PIPELINE_LABEL, STEP_LABEL, Json
from jobkit.model.job import Job
from jobkit.model.quantities import seconds, timestamp
from jobkit.model.status import FINISHED, PLACED, Phase
from jobkit_platform.scheduler.lifecycle import demands, grace, limits, verdict
from jobkit_platform.scheduler.lifecycle.attempt import HALTED, KILLED, Attempt, Facts
from jobkit_platform.scheduler.lifecycle.tasks import (
    NODE_RESTARTED,
    OUTAGES,
    SIGNALLED,
    TURNED_AWAY,
    VOLUME_AWAY,
    State,
)
from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.pool import Placement

MAX_HISTORY_KEPT = 100
# For a job that is turned away or signalled. An attempt that lasts this long was no false start.
MAX_FALSE_STARTS, FALSE_START_SECONDS = 5, 3600
# After each setback in a row, a job waits this much longer before it is placed again.
SETBACK_SECONDS, MAX_SETBACK_SECONDS = 15, 600
FIRST_STATUS = {"attempt": 0, "retries": 0, "rerun": 0, "gpuSeconds": 0, "runSeconds": 0}
PREEMPTED = "Preempted"


@dataclass(frozen=True)
class Standing:
    """The job's right to the hardware that it is on."""

    borrowing: bool = False
    evicted_by: Terms | None = None
    # The most that a job may take to stop, if that keeps an owner waiting.
    grace_seconds: int = 300
    # Whether a job waits that could preempt this one, and may have let it pass for that reason.
    outranked: bool = False


class Progress:
    """Builds the next status, to be written once."""

    def __init__(self, job: Job, facts: Facts, standing: Standing | None = None) -> None:
        self._job, self._facts, self._standing = job, facts, standing or Standing()
        copy = pickle.loads(pickle.dumps(job.status))  # several times quicker than deepcopy
        self.status: Json = {**FIRST_STATUS, **copy, "folder": job.folder}
        self.status["observedGeneration"] = job.resource["metadata"]["generation"]
        self._attempt = Attempt(job, self.status, facts)
        self.deadlines = self._attempt.deadlines
        # Whether the job is held back by nothing but a lack of room.
        self.wants_room = False

    @property
    def phase(self) -> Phase:
        return Phase(self.status["phase"])

    def advance(self) -> None:
        if "phase" not in self.status:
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
            grace.keep_promise(self._job.spec, self._attempt.record)
        self._attempt.place(placement)
        self.enter(*self._attempt.progress())
        self.wants_room = bool(self.groups())

    def enter(self, phase: Phase, reason: str, message: str) -> None:
        if phase != self.status.get("phase"):
            now = timestamp(self._facts.now)
            entry = {"phase": phase, "reason": reason, "time": now}
            self.status["history"] = [*self.status.get("history", []), entry][-MAX_HISTORY_KEPT:]
            if phase in FINISHED:
                self.status["finishedAt"] = now
        self.status.update(phase=phase, reason=reason, message=message)

    def _enqueue(self, reason: str, message: str) -> None:
        self.status["queuedAt"] = timestamp(self._facts.now)
        # The API server numbers all writes in order, which a time in whole seconds cannot do.
        self.status["queuedVersion"] = int(self._job.resource["metadata"]["resourceVersion"])
        self.enter(Phase.QUEUED, reason, message)

    def _run(self) -> None:
        attempt = self._attempt
        grace.keep_promise(self._job.spec, attempt.record)
        attempt.observe()
        stopping = (
            self.status.get("stopping") or attempt.reason_to_stop() or self._end_of_lingering() or self._eviction()
        )
        if not stopping:
            self.enter(*attempt.progress())
            self.wants_room = any(task["state"] == State.WAITING for task in attempt.tasks)
            return
        stopping = self._revised(stopping) | {"graceSeconds": self._grace()}
        self.status["stopping"] = stopping
        attempt.observe()
        if self._facts.pods:
            ending = stopping["outcome"] in (Phase.SUCCEEDED, Phase.FAILED)
            phase = self.phase if ending else Phase.HALTING
            cut = stopping["graceSeconds"] < self._job.spec["haltGraceSeconds"] and not self._job.spec["kill"]
            limit = f", for at most {stopping['graceSeconds']} s" if cut else ""
            self.enter(phase, stopping["reason"], f"{stopping['message']} Waiting for the tasks to stop{limit}.")
            return
        del self.status["stopping"]
        attempt.close(stopping)
        if stopping["outcome"] == Phase.FAILED and self._may_retry(stopping):
            self.status["retries"] += 1
            self._enqueue("Retrying", stopping["message"])
        elif self._times_in_a_row(TURNED_AWAY, SIGNALLED) >= MAX_FALSE_STARTS:
            self.enter(Phase.FAILED, stopping["reason"], stopping["message"])
        else:
            self.enter(Phase(stopping["outcome"]), stopping["reason"], stopping["message"])

    def _grace(self) -> int:
        """Return the time that the tasks get to stop. Once they are stopping, it cannot rise."""
        spec, standing = self._job.spec, self._standing
        if "stopping" in self.status:
            most = self.status["stopping"].get("graceSeconds", spec["haltGraceSeconds"])
        else:
            most = verdict.halt_grace(spec, self._attempt.grace_cap())
            if standing.outranked:
                most = min(most, max(standing.grace_seconds, grace.promised(spec, self.status)))
        return int(min(most, standing.grace_seconds if standing.borrowing or standing.evicted_by else math.inf))

    def _end_of_lingering(self) -> Json | None:
        """A job that has succeeded lets its other tasks end by themselves, but not beyond its time limit."""
        record, limit = self._attempt.record, self._job.spec.get("timeLimitSeconds")
        if not limit or "succeededAt" not in record:
            return None
        end = seconds(record["startedAt"]) + limit - self.status["runSeconds"]
        if self._facts.now >= end:
            return verdict.success(self._job, self._attempt.tasks)
        self.deadlines.append(end)
        return None

    def _eviction(self) -> Json | None:
        if not (by := self._standing.evicted_by):
            return None
        if by.vc == self._job.spec["virtualCluster"] and self._job.spec["priority"] >= 0:
            cause = f"a job of {by.user} has priority {by.priority}"
        else:
            cause = f"a job of {by.user} in {by.vc} needs the hardware that this one borrowed"
        return verdict.stop(Phase.QUEUED, PREEMPTED, f"Preempted: {cause}. It resumes by itself.")

    def _revised(self, stopping: Json) -> Json:
        tasks = self._attempt.tasks
        lost = [it for it in tasks if it["state"] == State.LOST or it.get("reason") in (NODE_RESTARTED, VOLUME_AWAY)]
        if lost and stopping["reason"] == "Error":
            # A dead task's peers crash long before it is known what became of it.
            stopping = verdict.interruption(lost) or stopping
        if stopping["outcome"] in (Phase.SUCCEEDED, Phase.FAILED):
            return stopping
        # The tasks may turn out to have finished before the signal reached them.
        finished = verdict.success(self._job, self._attempt.tasks)
        return finished or (KILLED if self._job.spec["kill"] else stopping)

    def _times_in_a_row(self, *reasons: str) -> int:
        """How many attempts, up to the latest and since any rerun, have soon ended for one of these."""

        def counts(attempt: Json) -> bool:
            if attempt.get("reason") not in reasons or attempt["number"] <= self.status.get("rerunAfter", 0):
                return False
            lasted = seconds(attempt["endedAt"]) - seconds(attempt["startedAt"])
            return attempt["reason"] in OUTAGES or lasted < FALSE_START_SECONDS

        return sum(1 for _ in takewhile(counts, reversed(self.status.get("attempts", []))))

    def _may_retry(self, stopping: Json) -> bool:
        incurable = stopping["reason"] in ("InvalidTemplate", "ImagePull", "TimeLimit")
        return not incurable and self.status["retries"] < self._job.spec["maxRetries"]

    def _idle(self) -> None:
        spec, status = self._job.spec, self.status
        if self.phase == Phase.FAILED and spec["rerun"] > status["rerun"]:
            status.update(retries=0, runSeconds=0, rerunAfter=status["attempt"])
            del status["finishedAt"]
            self._enqueue("Rerun", "Running again, from the last checkpoint.")
        status["rerun"] = spec["rerun"]
        if self.phase in FINISHED:
            return
        if spec["kill"] or spec["suspend"]:
            wish = KILLED if spec["kill"] else HALTED
            self.enter(wish["outcome"], wish["reason"], wish["message"])
            return
        if self.phase == Phase.HALTED:
            self._enqueue("Resumed", "Resumed.")
        # Its roles may have changed while it was out of the queue.
        unchecked = "images" not in status or self._job.phase != Phase.QUEUED
        if unchecked and (problem := limits.why_too_big(self._job)):
            self.enter(Phase.FAILED, "InvalidTemplate", problem)
            return
        if self._facts.pods:
            self.enter(Phase.QUEUED, "OldPodsRemain", "Waiting for the last attempt's pods to go.")
            return
        if times := self._times_in_a_row(TURNED_AWAY, SIGNALLED, *OUTAGES):
            last = status["attempts"][-1]
            again = seconds(last["endedAt"]) + min(SETBACK_SECONDS * times, MAX_SETBACK_SECONDS)
            if self._facts.now < again:
                self.deadlines.append(again)
                self.enter(Phase.QUEUED, last["reason"], f"{last['message']} It will be placed again.")
                return
        # Recorded, so that the predecessors can then be removed.
        if spec.get("after") and not status.get("predecessorsSucceeded") and self._predecessors_succeeded():
            status["predecessorsSucceeded"] = True
            status["inputs"] = self._inputs()
        self.wants_room = not spec.get("after") or "predecessorsSucceeded" in status

    def _inputs(self) -> dict[str, str]:
        """The folders of the jobs before it: by step within its pipeline, and otherwise by name."""
        inputs: dict[str, str] = {}
        pipeline = self._job.labels.get(PIPELINE_LABEL, "")
        for other in self._facts.predecessors.values():
            if other.labels.get(PIPELINE_LABEL) == pipeline:
                inputs |= other.status.get("inputs", {}) | {other.labels.get(STEP_LABEL, other.name): other.folder}
            else:
                inputs[other.name] = other.folder
        return inputs

    def _predecessors_succeeded(self) -> bool:
        waiting_for = []
        for name in self._job.spec.get("after", []):
            other = self._facts.predecessors.get(name)
            if other and other.finished and other.phase != Phase.SUCCEEDED:
                self.enter(Phase.FAILED, "DependencyFailed", f"It comes after {name}, which is {other.phase}.")
                return False
            if not other or other.phase != Phase.SUCCEEDED:
                waiting_for.append(name if other else f"{name} (which does not exist)")
        if waiting_for:
            self.enter(Phase.QUEUED, "WaitingForJobs", f"Waiting for {', '.join(waiting_for)} to succeed.")
        return not waiting_for
