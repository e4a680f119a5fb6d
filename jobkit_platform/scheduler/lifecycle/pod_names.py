"""A pod's name follows from its job's status, so creating a pod twice is harmless."""

import hashlib

from jobkit.model.job import Job
from jobkit.model.status import TaskStatus


def pod_name(job: Job, attempt: int, task: TaskStatus) -> str:
    identity = f"{job.uid}/{attempt}/{task.name}/{task.restarts}"
    return f"{job.name}-{task.name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def live_tasks(job: Job) -> dict[str, TaskStatus]:
    """Return the tasks that hold hardware, by the names of their pods."""
    return {pod_name(job, job.status.attempt, task): task for task in job.status.live_tasks}
