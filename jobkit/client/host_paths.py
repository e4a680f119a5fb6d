"""Puts a granted volume in the place of each folder of the host that a job file mounts."""

import posixpath
from pathlib import PurePosixPath

from jobkit.api import Api
from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.job import Job

# On the claim of a shared data volume that is a folder on every host.
PATH_ANNOTATION = "jobkit.dev/path"


def settle_host_paths(api: Api, job: Job) -> None:
    pods = [role["template"]["spec"] for role in job.roles.values()]
    if not any("hostPath" in volume for pod in pods for volume in pod.get("volumes") or []):
        return
    claims = api.call("GET", f"/api/v1/namespaces/{api.namespace}/persistentvolumeclaims")["items"]
    notes = {claim["metadata"]["name"]: claim["metadata"].get("annotations", {}) for claim in claims}
    granted = {PurePosixPath(it[PATH_ANNOTATION]): name for name, it in notes.items() if PATH_ANNOTATION in it}
    for pod in pods:
        for volume in [volume for volume in pod.get("volumes") or [] if "hostPath" in volume]:
            _replace(pod, volume, granted)


def _replace(pod: Json, volume: Json, granted: dict[PurePosixPath, str]) -> None:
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
