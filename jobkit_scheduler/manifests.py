"""The pods and the Service that a placed job runs as."""

import json
from collections import Counter
from copy import deepcopy

from jobkit.model import (
    API_VERSION,
    GPU,
    JOB_LABEL,
    KIND,
    REGISTRY_SECRET,
    SUPERVISOR,
    UID_LABEL,
    VOLUME,
    VOLUME_CLAIM,
    Json,
)
from jobkit.model.job import SSH_PORT, Job, literal, task_name
from jobkit.model.quantities import container_requests
from jobkit_scheduler import environment
from jobkit_scheduler.config import Config
from jobkit_scheduler.lifecycle.tasks import pod_name
from jobkit_scheduler.placement.needs import REQUIRED_AFFINITY
from jobkit_scheduler.supervisor.settings import VARIABLE

# Keeps an ended pod until its outcome is in the job's status, even if the scheduler is down at the time.
FINALIZER = "jobkit.dev/outcome"
VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"
SHARED_MEMORY = "/dev/shm"
# These would let a template skip the queue or borrow rights.
SCHEDULER_ONLY_FIELDS = (
    "nodeName",
    "schedulerName",
    "priority",
    "priorityClassName",
    "serviceAccount",
    "serviceAccountName",
    "shareProcessNamespace",
)


def _metadata(job: Job, name: str) -> Json:
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": job.name, "uid": job.uid, "controller": True}
    return {"name": name, "labels": {JOB_LABEL: job.name, UID_LABEL: job.uid}, "ownerReferences": [owner]}


def service(job: Job) -> Json:
    """Makes ROLE-INDEX.JOB resolve."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {UID_LABEL: job.uid}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": _metadata(job, job.name), "spec": spec}


def pod(job: Job, task: Json, config: Config) -> Json:
    template = deepcopy(job.roles[task["role"]]["template"])
    attempt, given = job.status["attempt"], template.get("metadata", {})
    metadata = _metadata(job, pod_name(job, attempt, task))
    metadata["labels"] = {
        **given.get("labels", {}),
        **metadata["labels"],
        "jobkit.dev/attempt": str(attempt),
        "jobkit.dev/role": task["role"],
        "jobkit.dev/index": str(task["index"]),
    }
    metadata.update(annotations=given.get("annotations", {}), finalizers=[FINALIZER])

    spec = template["spec"]
    for name in SCHEDULER_ONLY_FIELDS:
        spec.pop(name, None)
    spec.update(
        hostname=task_name(task),
        subdomain=job.name,
        restartPolicy="Never",
        terminationGracePeriodSeconds=job.spec["haltGraceSeconds"],
        automountServiceAccountToken=False,
        enableServiceLinks=False,
    )
    _add(spec, "imagePullSecrets", {"name": REGISTRY_SECRET})
    on_its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [task["node"]]}]}
    node_affinity = {REQUIRED_AFFINITY: {"nodeSelectorTerms": [on_its_node]}}
    spec["affinity"] = {**(spec.get("affinity") or {}), "nodeAffinity": node_affinity}
    _mount_volumes(spec)
    _supervise(job, task, spec["containers"][0], config)
    for container in (*(spec.get("initContainers") or []), *spec["containers"]):
        _confine(container)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _add(owner: Json, key: str, item: object) -> None:
    owner[key] = [*(owner.get(key) or []), item]


def _confine(container: Json) -> None:
    # NVIDIA's runtime may trust this variable, and CUDA images set it to `all`. Only the device plugin grants GPUs.
    container["env"] = [variable for variable in container.get("env") or [] if variable["name"] != VISIBLE_GPUS]
    if not container_requests(container).get(GPU):
        container["env"].append({"name": VISIBLE_GPUS, "value": "void"})
    # With raw sockets a task could forge ARP replies, and read its neighbours' traffic.
    security = container["securityContext"] = container.get("securityContext") or {}
    security["capabilities"] = security.get("capabilities") or {}
    _add(security["capabilities"], "drop", "NET_RAW")


def _mount_volumes(spec: Json) -> None:
    main = spec["containers"][0]
    _add(spec, "volumes", {"name": VOLUME_CLAIM, "persistentVolumeClaim": {"claimName": VOLUME_CLAIM}})
    _add(main, "volumeMounts", {"name": VOLUME_CLAIM, "mountPath": VOLUME})
    if not any(mount["mountPath"].rstrip("/") == SHARED_MEMORY for mount in main["volumeMounts"]):
        # As large as the task's memory limit, or the host's memory.
        _add(spec, "volumes", {"name": "jobkit-shm", "emptyDir": {"medium": "Memory"}})
        _add(main, "volumeMounts", {"name": "jobkit-shm", "mountPath": SHARED_MEMORY})


def _supervise(job: Job, task: Json, main: Json, config: Config) -> None:
    image = job.status["images"][task["role"]]
    command, arguments = main.pop("command", None), main.pop("args", None)
    if not command:  # Kubernetes' rule: args replace the image's Cmd and follow its Entrypoint
        command = [literal(word) for word in image.get("entrypoint", [])]
        arguments = arguments or [literal(word) for word in image.get("cmd", [])]
    role, given = job.roles[task["role"]], main.get("env") or []
    own_variables, late_variables = environment.role_variables(job, task)
    settings = {
        "volume": VOLUME,
        "folder": job.folder,
        "task": task_name(task),
        "attempt": job.status["attempt"],
        "restart": task.get("restarts", 0),
        "code": job.spec.get("code"),
        "keepWorkingDir": "workingDir" in main,
        "gang": _gang(job, task),
        "domain": f"{job.name}.{job.namespace}.svc",
        "lostAttempts": job.status.get("lostAttempts", []),
        "leaseSeconds": config.lease_seconds,
        "facts": environment.facts(job),
        "sizes": environment.sizes(job),
        "variables": late_variables,
        "aliases": _aliases(job),
        "ssh": {"port": SSH_PORT, "keys": role.get("sshKeys", [])} if role.get("ssh") else {},
        "secrets": [variable["name"] for variable in given if "secretKeyRef" in (variable.get("valueFrom") or {})],
        "checkpointDirs": role.get("checkpointDirs", []),
    }
    ours = environment.variables(job, task) | own_variables
    overridden = {variable["name"] for variable in given}
    main.update(
        image=image["image"],
        command=[*SUPERVISOR, "run"],
        args=[*command, *(arguments or [])],
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="FallbackToLogsOnError",
        # Ours come first, so that the template's can refer to them as $(NAME).
        env=[
            {"name": "JOBKIT_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            *({"name": name, "value": literal(value)} for name, value in ours.items() if name not in overridden),
            *given,
            {"name": VARIABLE, "value": literal(json.dumps(settings))},
        ],
    )


def _aliases(job: Job) -> dict[str, list[str]]:
    """A task that serves SSH also answers to its bare host name, which is what MPI's host files hold."""
    aliases = {
        name: [*([name + "-{{index}}"] if role.get("ssh") else []), *role.get("aliases", [])]
        for name, role in job.roles.items()
    }
    return {name: names for name, names in aliases.items() if names}


def _gang(job: Job, task: Json) -> dict[str, int]:
    roles = job.roles
    own = roles[task["role"]]
    members = {name for name, role in roles.items() if own["gang"] and role["gang"] and role["group"] == own["group"]}
    return Counter(other["role"] for other in job.status["tasks"] if other["role"] in members)
