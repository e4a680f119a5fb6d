"""Reads the volumes that a user names, and mounts them in a pod."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.volume import VOLUME

SHARED_MEMORY = "/dev/shm"
_VOLUME = re.compile(
    r"(?:(?P<claim>[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)|:(?P<folder>[^:/][^:]*))(?::(?P<path>/[^:]+))?(?P<read_only>:ro)?"
)


@dataclass(frozen=True)
class Mount:
    """A task mounts either a shared data volume's claim or a folder on the user's own volume."""

    claim: str | None
    folder: str | None
    path: str
    read_only: bool

    @classmethod
    def parse(cls, text: str) -> "Mount":
        match = _VOLUME.fullmatch(text)
        if not match or ".." in re.split("[:/]", text):
            raise ValueError(
                f"{text!r} is not a volume. Write NAME for a shared one or :FOLDER for your own, "
                "then :/PATH to choose its place, and :ro to only read it"
            )
        path = match["path"] or f"/mnt/{match['claim'] or PurePosixPath(match['folder']).name}"
        if (path := str(PurePosixPath("/", path.lstrip("/")))) in ("/", VOLUME):
            raise ValueError(f"{text!r} would hide {path}, which a task needs. Choose another place")
        return cls(match["claim"], match["folder"], path, bool(match["read_only"]))


def add_to(pod: Json, specs: list[str], shm: str | None) -> None:
    """Mount the volumes and the shared memory in the task, and drop the volumes that nothing mounts."""
    main, volumes = pod["containers"][0], pod.get("volumes", [])
    mounts = {mount["mountPath"].rstrip("/"): mount for mount in main.get("volumeMounts", [])}
    if shm:
        volumes.append({"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": shm}})
        mounts[SHARED_MEMORY] = {"name": "shared-memory", "mountPath": SHARED_MEMORY}
    for place, wanted in enumerate(map(Mount.parse, specs)):
        mount: Json = {"name": VOLUME_CLAIM, "mountPath": wanted.path, "subPath": wanted.folder}
        if wanted.claim:
            # A kubelet cannot mount one claim under two names.
            same = (it for it in volumes if it.get("persistentVolumeClaim", {}).get("claimName") == wanted.claim)
            if not (volume := next(same, None)):
                taken = {it["name"] for it in volumes}
                name = next(it for number in count(place) if (it := f"data-{number}") not in taken)
                volume = {"name": name, "persistentVolumeClaim": {"claimName": wanted.claim}}
                volumes.append(volume)
            mount = {"name": volume["name"], "mountPath": wanted.path}
        mounts[wanted.path] = mount | ({"readOnly": True} if wanted.read_only else {})
    if mounts:
        main["volumeMounts"] = list(mounts.values())
    containers = (*pod["containers"], *pod.get("initContainers", []))
    used = {mount["name"] for container in containers for mount in container.get("volumeMounts", [])}
    pod["volumes"] = [volume for volume in volumes if volume["name"] in used]
    if not pod["volumes"]:
        del pod["volumes"]
