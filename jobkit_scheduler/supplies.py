"""Gives a task's pod the job's packages and weights."""

from jobkit.model import Json
from jobkit.model.job import Job


def attach(job: Job, task: Json, pod_spec: Json) -> Json:
    """Returns what the supervisor must know of them."""
    return {}
