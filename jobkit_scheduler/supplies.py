"""Gives a task's pod the job's packages and weights."""

from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.job import Job

# Root ignores file modes, so only a mount can keep a job from changing what all of the user's jobs share.
READ_ONLY_VIEW = "/opt/jobkit-supplies"


def attach(job: Job, task: Json, pod_spec: Json) -> Json:
    """Returns what the supervisor must know of them."""
    given = {"packages": job.spec.get("packages", {}).get(task["role"]), "weights": job.spec.get("weights")}
    supplies = {name: checksum for name, checksum in given.items() if checksum}
    if supplies:
        mount = {"name": VOLUME_CLAIM, "mountPath": READ_ONLY_VIEW, "subPath": ".jobkit", "readOnly": True}
        pod_spec["containers"][0].setdefault("volumeMounts", []).append(mount)
        supplies["view"] = READ_ONLY_VIEW
    # The container's Python is the task's alone, so the supervisor may put a .pth file in it.
    return supplies | {"ownsPython": True}
