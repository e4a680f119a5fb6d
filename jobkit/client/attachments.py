"""Fills in what a job's templates refer to and only the cluster knows: its own images, and shared volumes."""

import posixpath
from pathlib import PurePosixPath

from jobkit.api import Api
from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.images import TENSORFLOW, WORKBENCH, WORKBENCH_CUDA
from jobkit.model.job import Job

# Each alias stands for one of the cluster's own images. The text says what to do if the cluster lacks that image.
IMAGE_ALIASES = {
    WORKBENCH: "Name an --image that has the program.",
    TENSORFLOW: "Ask your operator to build the bundle with --tensorflow, or name an --image.",
}
# The claim of a shared volume has this annotation if the volume is a folder on every host.
PATH_ANNOTATION = "jobkit.dev/path"


def resolve_image_aliases(job: Job, images: dict[str, str]) -> None:
    for role in job.spec.roles:
        if (name := role.main.get("image")) in IMAGE_ALIASES:
            if name not in images:
                raise NotFound(f"This cluster has no image {name}. {IMAGE_ALIASES[name]}")
            role.main["image"] = aliased(job, name, images)


def aliased(job: Job, name: str, images: dict[str, str]) -> str:
    """Return the image that a name stands for in this job."""
    if name == WORKBENCH and job.has_gpus and WORKBENCH_CUDA in images:
        return images[WORKBENCH_CUDA]
    return images.get(name, name)


def attach_volumes(api: Api, job: Job, with_defaults: bool) -> None:
    """Check each claim now, because a pod would wait for a missing one while it held its gang's hardware."""
    if not with_defaults and not any(_host_paths(role.pod) or _claims(role.pod) for role in job.spec.roles):
        return
    annotations = api.call("GET", api.namespace_path)["metadata"].get("annotations", {})
    granted, defaults, read_only = (
        list(filter(None, annotations.get(f"jobkit.dev/{key}", "").split(",")))
        for key in ("volumes", "default-volumes", "read-only-volumes")
    )
    claims = api.call("GET", f"{api.namespace_path}/persistentvolumeclaims")["items"]
    existing = {claim["metadata"]["name"]: claim["metadata"].get("annotations", {}) for claim in claims}
    by_folder = {PurePosixPath(it[PATH_ANNOTATION]): name for name, it in existing.items() if PATH_ANNOTATION in it}
    for role in job.spec.roles:
        for volume in _host_paths(role.pod):
            _replace_host_path(role.pod, volume, by_folder)
        for place, name in enumerate(defaults if with_defaults else []):
            if name not in (claim["claimName"] for claim in _claims(role.pod).values()):
                volume = {"name": f"default-{place}", "persistentVolumeClaim": {"claimName": name}}
                role.pod.setdefault("volumes", []).append(volume)
                role.main.setdefault("volumeMounts", []).append({"name": volume["name"], "mountPath": f"/mnt/{name}"})
        for volume_name, claim in _claims(role.pod).items():
            if (name := claim["claimName"]) not in existing:
                mounts = role.main.get("volumeMounts", [])
                path = next((mount["mountPath"] for mount in mounts if mount["name"] == volume_name), "/PATH")
                raise NotFound(
                    f"You have no shared volume {name!r} (you have: {', '.join(granted) or 'none'}). Ask your "
                    f"operator for it, or put a folder of your own in its place with --volume :{name}:{path}"
                )
            if name in read_only:
                claim["readOnly"] = True


def _claims(pod: Json) -> dict[str, Json]:
    return {it["name"]: claim for it in pod.get("volumes") or [] if (claim := it.get("persistentVolumeClaim"))}


def _host_paths(pod: Json) -> list[Json]:
    return [volume for volume in pod.get("volumes") or [] if "hostPath" in volume]


def _replace_host_path(pod: Json, volume: Json, granted: dict[PurePosixPath, str]) -> None:
    """Mount the granted volume that holds this folder of the host, in the folder's place."""
    path = PurePosixPath(posixpath.normpath(volume["hostPath"]["path"]))
    containers = (*pod["containers"], *pod.get("initContainers", []))
    mounts = [mount for it in containers for mount in it.get("volumeMounts", []) if mount["name"] == volume["name"]]
    top = next((folder for folder in (path, *path.parents) if folder in granted), None)
    if top is None:
        place = mounts[0]["mountPath"] if mounts else "/PATH"
        raise NotFound(
            f"The job mounts the host's {path}, and no volume of yours has that folder. Copy it with `jobkit cp`, and "
            f"put the copy in its place with --volume :{path.name or 'FOLDER'}:{place}, or ask your operator."
        )
    # A kubelet cannot mount one claim under two names.
    same = (it for it in pod["volumes"] if it.get("persistentVolumeClaim", {}).get("claimName") == granted[top])
    if claim := next(same, None):
        pod["volumes"].remove(volume)
    else:
        del volume["hostPath"]
        claim, volume["persistentVolumeClaim"] = volume, {"claimName": granted[top]}
    for mount in mounts:
        mount["name"], key = claim["name"], "subPathExpr" if "subPathExpr" in mount else "subPath"
        if inner := (path.relative_to(top) / mount.get(key, "")).parts:
            mount[key] = "/".join(inner)
