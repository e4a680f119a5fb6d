"""What a job's template needs before upstream makes a replica of it."""

from copy import deepcopy

from jobkit.model import VOLUME_CLAIM, Json, elastic
from jobkit.model.elastic import ElasticJob
from jobkit.model.quantities import container_requests
from jobkit.model.spec import RoleSpec
from jobkit_platform.common import pods, supplies
from jobkit_platform.common.config import Config

DEFAULT_REQUESTS = {"cpu": "1", "memory": "1Gi"}
# Upstream reads the requests of these, and the limits of all others.
SHARED = {"cpu", "memory", "ephemeral-storage"}
CHECKPOINT_VOLUME = "jobkit-checkpoints"
PATH_VARIABLES = {"ADAPTDL_CHECKPOINT_PATH": elastic.CHECKPOINT_PATH, "ADAPTDL_SHARE_PATH": elastic.SHARE_PATH}


def with_requests(template: Json) -> Json:
    """Upstream counts no limit as a request, as Kubernetes does, and cannot read every quantity."""
    template = deepcopy(template)
    for place, container in enumerate(template["spec"]["containers"]):
        amounts = container_requests(container).items()
        plain = {name: f"{int(amount * 1000)}m" if name == "cpu" else str(int(amount)) for name, amount in amounts}
        resources = container["resources"] = container.get("resources") or {}
        resources["requests"] = ({} if place else DEFAULT_REQUESTS) | plain
        resources["limits"] = (resources.get("limits") or {}) | {name: plain[name] for name in plain.keys() - SHARED}
    return template


def own_claim(job: ElasticJob, config: Config) -> Json | None:
    """Return the claim for checkpoints that are to be on another StorageClass than the user's volume."""
    if job.given.get("storage_class", config.storage_class) == config.storage_class:
        return None
    owner = {"apiVersion": elastic.API_VERSION, "kind": elastic.KIND, "name": job.name, "uid": job.uid}
    return {
        "metadata": {"name": f"{job.name}-{job.uid[:8]}-checkpoints", "ownerReferences": [owner]},
        "spec": {
            "accessModes": ["ReadWriteMany"],
            "storageClassName": job.given["storage_class"],
            "resources": {"requests": {"storage": job.given.get("storage_size", "1Gi")}},
        },
    }


def replica(job: ElasticJob, group: int, rank: int, config: Config) -> Json:
    template = with_requests(job.upstream_spec.template)
    given, spec = template.get("metadata") or {}, template["spec"]
    labels = {**(given.get("labels") or {}), **pods.task_labels(group + 1, elastic.ROLE, rank)}
    spec["tolerations"] = [*(spec.get("tolerations") or []), elastic.TAINT]
    spec["terminationGracePeriodSeconds"] = job.spec.halt_grace_seconds
    pods.confine(spec)
    pods.mount_volume(spec)
    _mount_folders(job, spec, own_claim(job, config))
    settings = {"task": f"{elastic.ROLE}-{rank}", "attempt": group + 1, "lostAttempts": job.details.lost}
    settings["supplies"] = supplies.attach(job, elastic.ROLE, spec)
    variables = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": str(pods.threads(RoleSpec(elastic.ROLE, template)))}
    variables["JOBKIT_ATTEMPT"] = str(group + 1)
    pods.supervise(job, spec["containers"][0], job.status.images[elastic.ROLE], settings, variables, config)
    return {"metadata": {"labels": labels, "annotations": given.get("annotations") or {}}, "spec": spec}


def _mount_folders(job: ElasticJob, spec: Json, claim: Json | None) -> None:
    main = spec["containers"][0]
    named = {variable["name"] for variable in main["env"]}
    for variable, path in PATH_VARIABLES.items():
        if variable in named:
            continue
        mount = {"name": VOLUME_CLAIM, "mountPath": path, "subPath": f"{job.folder}/{elastic.FOLDERS[path]}"}
        if claim and path == elastic.CHECKPOINT_PATH:
            source = {"claimName": claim["metadata"]["name"]}
            spec["volumes"].append({"name": CHECKPOINT_VOLUME, "persistentVolumeClaim": source})
            mount = {"name": CHECKPOINT_VOLUME, "mountPath": path, "subPath": "checkpoints"}
        main["volumeMounts"].append(mount)
        main["env"].append({"name": variable, "value": path})
