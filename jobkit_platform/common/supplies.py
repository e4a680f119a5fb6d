"""Gives a task's pod what all of its user's jobs share: packages, weights and unpacked archives."""

from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.job import Job
from jobkit.model.volume import ARCHIVES, INTERNAL, VOLUME
from jobkit_platform.common.portable.protocol import WRITABLE_VOLUME

# Root ignores file modes, so only a mount can keep a job from changing what all of the user's jobs share.
READ_ONLY_VIEW = "/opt/jobkit-supplies"


def attach(job: Job, role: str, pod_spec: Json) -> Json:
    """Add their mounts to the pod, and return what the supervisor must know of them."""
    given = {"packages": job.spec.packages.get(role), "weights": job.spec.weights}
    supplies = {name: checksum for name, checksum in given.items() if checksum}
    if supplies:
        mount = {"name": VOLUME_CLAIM, "mountPath": READ_ONLY_VIEW, "subPath": INTERNAL, "readOnly": True}
        pod_spec["containers"][0].setdefault("volumeMounts", []).append(mount)
        supplies["view"] = READ_ONLY_VIEW
    _protect_archives(pod_spec["containers"][0].setdefault("volumeMounts", []))
    # The container's Python is the task's alone, so the supervisor may put a .pth file in it.
    return supplies | {"ownsPython": True}


def _protect_archives(mounts: list[Json]) -> None:
    """Working folders link to this place, also those of stored jobs. The supervisor unpacks by another way."""
    if not any(mount["mountPath"].rstrip("/") == f"{VOLUME}/{ARCHIVES}" for mount in mounts):
        mounts += [
            {"name": VOLUME_CLAIM, "mountPath": f"{VOLUME}/{ARCHIVES}", "subPath": ARCHIVES, "readOnly": True},
            {"name": VOLUME_CLAIM, "mountPath": str(WRITABLE_VOLUME)},
        ]
