"""Says whether the tasks' states decide the attempt."""

from collections import Counter

from msgspec.structs import replace

from jobkit.model.job import Job
from jobkit.model.status import IDLE, Phase, Stopping, TaskState, TaskStatus
from jobkit_platform.common.pod_state import KILLED_BEFORE, OWN_LIMITS, SIGNALLED
from jobkit_platform.common.portable.protocol import GPU_FAULT, NODE_RESTARTED, OVER_QUOTA, REQUEUED, VOLUME_AWAY
from jobkit_platform.scheduler.lifecycle.size_limits import blame

KILLED = Stopping(Phase.KILLED, "Killed", "Killed on request.")
HALTED = Stopping(Phase.HALTED, "Halted", "Halted on request.")


def success(job: Job, tasks: list[TaskStatus]) -> Stopping | None:
    roles = job.roles
    succeeded = Counter(task.role for task in tasks if task.state == TaskState.SUCCEEDED)
    for name, role in roles.items():
        if role.min_succeeded and succeeded[name] >= role.min_succeeded:
            return Stopping(Phase.SUCCEEDED, "Completed", f"{succeeded[name]} {name} task(s) succeeded.")
    for task in tasks:
        if task.state == TaskState.SUCCEEDED and task.index == 0 and roles[task.role].succeed_with_first:
            return Stopping(Phase.SUCCEEDED, "Completed", f"Task {task.name} succeeded.")
    states = {task.state for task in tasks if roles[task.role].awaited}
    if states - {TaskState.FAILED} == {TaskState.SUCCEEDED} and not failure(job, tasks):
        return Stopping(Phase.SUCCEEDED, "Completed", "All awaited tasks finished.")
    return None


def failure(job: Job, tasks: list[TaskStatus]) -> Stopping | None:
    roles = job.roles
    failed = [task for task in tasks if task.state == TaskState.FAILED]
    counts = Counter(task.role for task in failed)
    fatal = [
        task
        for task in failed
        if counts[task.role] > roles[task.role].max_failed
        or (task.index == 0 and roles[task.role].fail_with_first)
        # The others would wait for ever for a member that never started.
        or (roles[task.role].gang and task.exit_code is None and task.reason not in OWN_LIMITS)
    ]
    awaited = [task for task in tasks if roles[task.role].awaited]
    if not fatal and awaited and all(task.state == TaskState.FAILED for task in awaited):
        fatal = awaited
    if not fatal:
        return None
    first = min(fatal, key=blame)
    return Stopping(Phase.FAILED, first.reason, f"Task {first.name} {first.message or 'failed'}.", first.name)


def with_root_cause(stopping: Stopping, tasks: list[TaskStatus]) -> Stopping:
    """A task's peers crash, stop with it or lose their volume long before it is known what became of that task."""
    hosts = [task for task in tasks if task.state == TaskState.LOST or task.reason == NODE_RESTARTED]
    if hosts and stopping.reason in ("Error", "Interrupted", SIGNALLED, VOLUME_AWAY):
        return interruption(hosts) or stopping
    requeued = [task for task in tasks if task.reason == REQUEUED]
    if requeued and stopping.reason in ("Error", "Interrupted", "TimeLimit"):
        return interruption(requeued) or stopping
    starved = [task for task in tasks if task.reason in (VOLUME_AWAY, OVER_QUOTA, GPU_FAULT)]
    if starved and stopping.reason in ("Error", "Interrupted"):
        # A task whose volume hangs may never get to report that.
        return interruption([replace(task, state=TaskState.STOPPED) for task in starved]) or stopping
    return stopping


def interruption(tasks: list[TaskStatus]) -> Stopping | None:
    """A task that was stopped from outside sends the job back to the queue, at no cost in retries."""
    if not (stopped := [task for task in tasks if task.state in (TaskState.STOPPED, TaskState.LOST)]):
        return None
    task = next((task for task in stopped if task.state == TaskState.LOST or task.reason), stopped[0])
    reason = "NodeLost" if task.state == TaskState.LOST else task.reason or "Interrupted"
    cause = task.message or "its pod was deleted or evicted"
    if reason == IDLE:
        return Stopping(Phase.HALTED, IDLE, f"Halted, because {cause}.")
    outcome = Phase.KILLED if reason == KILLED_BEFORE else Phase.QUEUED
    return Stopping(outcome, reason, f"Task {task.name} was interrupted: {cause}.")
