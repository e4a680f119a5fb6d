"""Keeps a job within what etcd can store. One whose status could not be written would hold its cells for ever."""

import json

from jobkit.model import Json
from jobkit.model.job import Job
from jobkit_platform.scheduler.lifecycle.tasks import State

KIB, MIB = 1 << 10, 1 << 20
# etcd's limit for one object, less annotations at their largest, and the status apart from its tasks.
MAX_JOB_BYTES = 1536 * KIB - 256 * KIB - 128 * KIB
STATUS_BYTES_PER_TASK = 210
# etcd holds 2 GiB in all, and several versions of each pod.
MAX_POD_BYTES = 64 * MIB
MAX_TASKS_WITH_MESSAGES, MAX_TASKS_WITH_LAST_LINES = 32, 8


def why_too_big(job: Job) -> str | None:
    roles = [(len(json.dumps(role, ensure_ascii=False).encode()), role) for role in job.spec["roles"]]
    as_pods = sum(size * role["replicas"] for size, role in roles)
    stored = sum(size + role["replicas"] * (STATUS_BYTES_PER_TASK + len(role["name"])) for size, role in roles)
    if stored <= MAX_JOB_BYTES and as_pods <= MAX_POD_BYTES:
        return None
    return (
        f"Its roles take {sum(size for size, _ in roles) // KIB} KiB, which for "
        f"{sum(role['replicas'] for _, role in roles)} task(s) is more than the cluster can store. "
        "Put long commands and values in files, and send those as its code."
    )


def trim(tasks: list[Json]) -> None:
    """When thousands of tasks have something to say, those that failed first are heard."""
    kept = {
        "message": MAX_TASKS_WITH_MESSAGES,
        "cause": MAX_TASKS_WITH_MESSAGES,
        "lastLines": MAX_TASKS_WITH_LAST_LINES,
    }
    for key, most in kept.items():
        for task in sorted((task for task in tasks if key in task), key=blame)[most:]:
            del task[key]


def blame(task: Json) -> tuple[bool, bool, str]:
    """Lowest for the likeliest cause: the others usually fail because the first one did."""
    return task["state"] != State.FAILED, task.get("reason") != "OutOfMemory", task.get("endedAt", "~")
