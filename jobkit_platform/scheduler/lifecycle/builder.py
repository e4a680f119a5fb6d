"""What the next status of a job and of an array have in common: the phase's history, and the jobs that come first."""

from jobkit.model import PIPELINE_LABEL, STEP_LABEL
from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit.model.status import FINISHED, Phase, PhaseChange
from jobkit_platform.scheduler.lifecycle.attempt import Facts

MAX_HISTORY_KEPT = 100


def _is_satisfied(predecessor: Job, when: str | None) -> bool:
    if when == "Started":
        return predecessor.finished or predecessor.phase == Phase.RUNNING
    if when:
        return predecessor.finished and (when == "Ended" or predecessor.phase != Phase.SUCCEEDED)
    return predecessor.phase == Phase.SUCCEEDED


class Builder:
    """It builds the next status, to be written once."""

    def __init__(self, job: Job, facts: Facts) -> None:
        self._job, self._facts = job, facts
        self.status = job.status.copy()
        self.status.folder, self.status.observed_generation = job.folder, job.metadata.generation

    @property
    def phase(self) -> Phase:
        return self.status.phase

    def enter(self, phase: Phase, reason: str, message: str) -> None:
        status = self.status
        if phase != status.phase or not status.history:
            now = timestamp(self._facts.now)
            status.history = [*status.history, PhaseChange(phase, reason, now)][-MAX_HISTORY_KEPT:]
            status.finished_at = now if phase in FINISHED else ""
        status.phase, status.reason, status.message = phase, reason, message

    def _may_begin(self) -> bool:
        """Return whether the jobs that it comes after have succeeded. If they have not, its status says so."""
        spec, status = self._job.spec, self.status
        # This is recorded, so that the predecessors can then be removed.
        if spec.after and not status.predecessors_succeeded and self._predecessors_succeeded():
            status.predecessors_succeeded = True
            status.inputs = self._inputs()
        return not spec.after or status.predecessors_succeeded

    def _inputs(self) -> dict[str, str]:
        """Return the folders of the jobs before it: by step within its pipeline, and otherwise by name."""
        inputs: dict[str, str] = {}
        pipeline = self._job.labels.get(PIPELINE_LABEL, "")
        for other in self._facts.predecessors.values():
            if other.labels.get(PIPELINE_LABEL) == pipeline:
                inputs |= other.status.inputs | {other.labels.get(STEP_LABEL, other.name): other.folder}
            else:
                inputs[other.name] = other.folder
        return inputs

    def _predecessors_succeeded(self) -> bool:
        waiting_for = []
        for name in self._job.spec.after:
            other = self._facts.predecessors.get(name)
            if other and _is_satisfied(other, self._job.spec.after_when.get(name)):
                continue
            if other and other.finished:
                self.enter(Phase.FAILED, "DependencyFailed", f"It comes after {name}, which is {other.phase}.")
                return False
            waiting_for.append(name if other else f"{name} (which does not exist)")
        if waiting_for:
            purpose = "" if self._job.spec.after_when else " to succeed"
            self.enter(Phase.QUEUED, "WaitingForJobs", f"Waiting for {', '.join(waiting_for)}{purpose}.")
        return not waiting_for
