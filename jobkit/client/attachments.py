"""What a job's templates refer to, and only the cluster can settle: its images and shared volumes."""

from jobkit.api import Api
from jobkit.client.host_paths import settle_host_paths
from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.images import TENSORFLOW, WORKBENCH
from jobkit.model.job import Job, main_container

# A name that stands for one of the cluster's own images -> what the operator must do for it.
OWN_IMAGES = {
    WORKBENCH: "Name an --image that has the program.",
    TENSORFLOW: "Ask your operator to build the bundle with --tensorflow, or name an --image.",
}


def settle_images(job: Job, images: dict[str, str]) -> None:
    for main in map(main_container, job.roles.values()):
        if (name := main.get("image")) in OWN_IMAGES:
            if name not in images:
                raise NotFound(f"This cluster has no image {name}. {OWN_IMAGES[name]}")
            main["image"] = images[name]


def settle_volumes(api: Api, job: Job, with_defaults: bool) -> None:
    """A pod whose claim does not exist would wait for it, holding its gang's hardware."""
    settle_host_paths(api, job)
    if not with_defaults and not any(_claims(role) for role in job.roles.values()):
        return
    notes = api.call("GET", f"/api/v1/namespaces/{api.namespace}")["metadata"].get("annotations", {})
    granted, defaults, read_only = (
        list(filter(None, notes.get(f"jobkit.dev/{key}", "").split(",")))
        for key in ("volumes", "default-volumes", "read-only-volumes")
    )
    claims = api.call("GET", f"/api/v1/namespaces/{api.namespace}/persistentvolumeclaims")["items"]
    existing = {claim["metadata"]["name"] for claim in claims}
    for role in job.roles.values():
        for place, name in enumerate(defaults if with_defaults else []):
            if name not in (claim["claimName"] for claim in _claims(role).values()):
                volume = {"name": f"default-{place}", "persistentVolumeClaim": {"claimName": name}}
                role["template"]["spec"].setdefault("volumes", []).append(volume)
                mount = {"name": volume["name"], "mountPath": f"/mnt/{name}"}
                main_container(role).setdefault("volumeMounts", []).append(mount)
        for volume_name, claim in _claims(role).items():
            if (name := claim["claimName"]) not in existing:
                mounts = main_container(role).get("volumeMounts", [])
                path = next((mount["mountPath"] for mount in mounts if mount["name"] == volume_name), "/PATH")
                raise NotFound(
                    f"You have no shared volume {name!r} (you have: {', '.join(granted) or 'none'}). Ask your "
                    f"operator for it, or put a folder of your own in its place with --volume :{name}:{path}"
                )
            if name in read_only:
                claim["readOnly"] = True


def _claims(role: Json) -> dict[str, Json]:
    volumes = role["template"]["spec"].get("volumes") or []
    return {it["name"]: it["persistentVolumeClaim"] for it in volumes if it.get("persistentVolumeClaim")}
