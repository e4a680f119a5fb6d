"""Keeps a job within what etcd can store. One whose status could not be written would hold its cells for ever."""

import json

from jobkit.model.job import Job
from jobkit.model.status import TaskState, TaskStatus
from jobkit_platform.common.etcd import KIB, MIB, STATUS_BYTES_PER_TASK
from jobkit_platform.common.portable.placeholders import filled_length

# This is etcd's limit for one object, less annotations at their largest, and the status apart from its tasks.
MAX_JOB_BYTES = 1536 * KIB - 256 * KIB - 128 * KIB
# etcd holds 2 GiB in all, and several versions of each pod.
MAX_POD_BYTES = 64 * MIB
# The scheduler fills these in for each pod, while all other jobs wait.
MAX_VARIABLES_BYTES = 16 * MIB
MAX_TASKS_WITH_MESSAGES, MAX_TASKS_WITH_LAST_LINES = 32, 8


def why_too_big(job: Job) -> str | None:
    sizes = {role.name: role.replicas for role in job.spec.roles}
    for role in job.spec.roles:
        if sum(filled_length(variable.to_json(), sizes) for variable in role.variables) > MAX_VARIABLES_BYTES:
            return (
                f"The variables of {role.name} repeat their text for each task, and could take over "
                f"{MAX_VARIABLES_BYTES // MIB} MiB. Make the repeated parts shorter, or repeat fewer of them."
            )
    roles = [(len(json.dumps(role.to_json(), ensure_ascii=False).encode()), role) for role in job.spec.roles]
    as_pods = sum(size * role.replicas for size, role in roles)
    stored = sum(size + role.replicas * (STATUS_BYTES_PER_TASK + len(role.name)) for size, role in roles)
    if stored <= MAX_JOB_BYTES and as_pods <= MAX_POD_BYTES:
        return None
    return (
        f"Its roles take {sum(size for size, _ in roles) // KIB} KiB, which for "
        f"{sum(role.replicas for _, role in roles)} task(s) is more than the cluster can store. "
        "Put long commands and values in files, and send those as its code."
    )


def trim(tasks: list[TaskStatus]) -> None:
    """Drop the messages and last lines of all tasks but the few that failed first."""
    kept = {
        "message": MAX_TASKS_WITH_MESSAGES,
        "cause": MAX_TASKS_WITH_MESSAGES,
        "last_lines": MAX_TASKS_WITH_LAST_LINES,
    }
    for field, most in kept.items():
        for task in sorted((task for task in tasks if getattr(task, field)), key=blame)[most:]:
            setattr(task, field, "")


def blame(task: TaskStatus) -> tuple[bool, bool, str]:
    """Return a key that is lowest for the likeliest cause. The others usually fail because the first one did."""
    return task.state != TaskState.FAILED, task.reason != "OutOfMemory", task.ended_at or "~"
