"""Marks a running job that hangs or leaves its GPUs idle, and says when it has to stop for that or for a sick GPU."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobkit.model import SERVICE_LABEL
from jobkit.model.health import TaskReport
from jobkit.model.job import Job
from jobkit.model.quantities import seconds, timestamp
from jobkit.model.reports import DAY
from jobkit.model.status import HUNG, IDLE_GPUS, JobStatus, Mark, Phase, Stopping, TaskState
from jobkit_platform.common.portable.protocol import GPU_FAULT
from jobkit_platform.scheduler.lifecycle.pod_names import pod_name

MOST_RESTARTS_A_DAY = 3


@dataclass(frozen=True)
class Observed:
    """This is what the nodes' agents say of a job's pods, by the pods' names, and the cluster's rules for it."""

    reports: dict[str, TaskReport] = field(default_factory=dict)
    # These pods are on GPUs that have failed.
    faults: dict[str, str] = field(default_factory=dict)
    idle_seconds: float = 0
    yields_when_idle: bool = False


class Finding(NamedTuple):
    reason: str
    message: str
    stopping: Stopping | None = None


def gpu_fault(job: Job, status: JobStatus, observed: Observed) -> Stopping | None:
    for task in status.tasks if observed.faults else ():
        fault = observed.faults.get(pod_name(job, status.attempt, task))
        if fault and (
            task.state == TaskState.FAILED or (task.state != TaskState.SUCCEEDED and job.roles[task.role].gang)
        ):
            return Stopping(Phase.QUEUED, GPU_FAULT, f"Task {task.name} was interrupted on {task.node}: {fault}")
    return None


def mark(job: Job, status: JobStatus, observed: Observed, now: float) -> Finding | None:
    """Call this for a job whose tasks all run. A task that no agent reports on may be at work."""
    if not observed.reports:
        return None
    running = [task for task in status.tasks if task.state == TaskState.RUNNING]
    reports = [(task, observed.reports.get(pod_name(job, status.attempt, task))) for task in running]
    roles = job.roles
    idle = [report.idle_seconds if report else 0 for task, report in reports if roles[task.role].gpus]
    is_idle = bool(idle) and 0 < observed.idle_seconds <= min(idle) and not job.spec.serving
    status.yields = is_idle and observed.yields_when_idle
    if reports and all(report and report.is_hung for _, report in reports):
        found = _hang(job, status, all(report and report.is_saved for _, report in reports), now)
    elif is_idle:
        follows = "It halts if another job needs them." if status.yields else f"To free them: jobkit halt {job.title}"
        found = Finding(IDLE_GPUS, f"Its GPUs have been unused for over {_span(observed.idle_seconds)}. {follows}")
    else:
        return None
    if all(earlier.reason != found.reason for earlier in status.attempts[-1].marks):
        status.attempts[-1].marks.append(Mark(found.reason, found.message, timestamp(now)))
    return found


def can_hang(job: Job) -> bool:
    """A notebook, a shell and a server wait for their users by design."""
    return SERVICE_LABEL not in job.labels and not job.spec.serving


def _hang(job: Job, status: JobStatus, is_saved: bool, now: float) -> Finding:
    seen = "It seems to hang, and its stacks are in its log."
    if not (is_saved if job.spec.restart_hung is None else job.spec.restart_hung):
        why = "as it asks" if job.spec.restart_hung is False else "because its work is not known to be saved"
        return Finding(HUNG, f"{seen} It is left running, {why}. See: jobkit stacks {job.title}")
    earlier = (it for it in status.attempts[:-1] if it.reason == HUNG and it.number > status.rerun_after)
    if sum(seconds(it.ended_at) > now - DAY for it in earlier) >= MOST_RESTARTS_A_DAY:
        message = f"{seen} It has been restarted for that {MOST_RESTARTS_A_DAY} times within a day, and so it ends."
        return Finding(HUNG, message, Stopping(Phase.FAILED, HUNG, message))
    message = f"{seen} It restarts from its checkpoint, at no cost in retries."
    return Finding(HUNG, message, Stopping(Phase.QUEUED, HUNG, message))


def _span(length: float) -> str:
    return f"{length / 60:g} min" if length >= 120 else f"{length:g} s"
