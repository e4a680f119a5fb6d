"""Whether the tasks' states decide the attempt."""

from collections import Counter

from jobkit.model import Json
from jobkit.model.job import Job, task_name
from jobkit.model.status import Phase
from jobkit_platform.scheduler.lifecycle.limits import blame
from jobkit_platform.scheduler.lifecycle.tasks import KILLED_BEFORE, OWN_LIMITS, State


def stop(outcome: Phase, reason: str, message: str) -> Json:
    """status.stopping: the phase that the job takes once its pods are gone."""
    return {"outcome": outcome, "reason": reason, "message": message}


def halt_grace(spec: Json, stopping: Json) -> int:
    """What other jobs were promised may cap the time that the job asks for."""
    return int(min(spec["haltGraceSeconds"], stopping.get("graceSeconds", float("inf"))))


def success(job: Job, tasks: list[Json]) -> Json | None:
    roles = job.roles
    succeeded = Counter(task["role"] for task in tasks if task["state"] == State.SUCCEEDED)
    for name, role in roles.items():
        if succeeded[name] >= role.get("minSucceeded", float("inf")):
            return stop(Phase.SUCCEEDED, "Completed", f"{succeeded[name]} {name} task(s) succeeded.")
    for task in tasks:
        if task["state"] == State.SUCCEEDED and task["index"] == 0 and roles[task["role"]].get("succeedWithFirst"):
            return stop(Phase.SUCCEEDED, "Completed", f"Task {task_name(task)} succeeded.")
    awaited = [task for task in tasks if roles[task["role"]]["awaited"]]
    states = {task["state"] for task in awaited}
    if State.SUCCEEDED in states and states <= {State.SUCCEEDED, State.FAILED} and not failure(job, tasks):
        return stop(Phase.SUCCEEDED, "Completed", "All awaited tasks finished.")
    return None


def failure(job: Job, tasks: list[Json]) -> Json | None:
    roles = job.roles
    failed = [task for task in tasks if task["state"] == State.FAILED]
    counts = Counter(task["role"] for task in failed)
    fatal = [
        task
        for task in failed
        if counts[task["role"]] > roles[task["role"]]["maxFailed"]
        or (task["index"] == 0 and roles[task["role"]].get("failWithFirst"))
        # The others would wait for ever for a member that never started.
        or (roles[task["role"]]["gang"] and "exitCode" not in task and task["reason"] not in OWN_LIMITS)
    ]
    awaited = [task for task in tasks if roles[task["role"]]["awaited"]]
    if not fatal and awaited and all(task["state"] == State.FAILED for task in awaited):
        fatal = awaited
    if not fatal:
        return None
    first = min(fatal, key=blame)
    verdict = stop(Phase.FAILED, first["reason"], f"Task {task_name(first)} {first.get('message', 'failed')}.")
    return {**verdict, "task": task_name(first)}


def interruption(tasks: list[Json]) -> Json | None:
    """A task that was stopped from outside sends the job back to the queue, at no cost in retries."""
    if not (stopped := [task for task in tasks if task["state"] in (State.STOPPED, State.LOST)]):
        return None
    task = next((task for task in stopped if task["state"] == State.LOST or "reason" in task), stopped[0])
    reason = "NodeLost" if task["state"] == State.LOST else task.get("reason", "Interrupted")
    cause = task.get("message") or "its pod was deleted or evicted"
    outcome = Phase.KILLED if reason == KILLED_BEFORE else Phase.QUEUED
    return stop(outcome, reason, f"Task {task_name(task)} was interrupted: {cause}.")
