"""The pods, the Services and the route that a placed job runs as."""

import json
from collections import Counter
from copy import deepcopy

from jobkit.model import (
    API_VERSION,
    GATEWAY,
    INDEX_LABEL,
    JOB_LABEL,
    KIND,
    MODEL_PORT,
    REGISTRY_SECRET,
    ROLE_LABEL,
    UID_LABEL,
    VOLUME_CLAIM,
    Json,
)
from jobkit.model.job import SSH_PORT, Job, literal, sized, task_name
from jobkit.model.quantities import container_requests
from jobkit.model.volume import SUPERVISOR, VOLUME
from jobkit_platform.common import devices, supplies
from jobkit_platform.common.config import Config
from jobkit_platform.scheduler import environment
from jobkit_platform.scheduler.lifecycle import grace
from jobkit_platform.scheduler.lifecycle.tasks import pod_name
from jobkit_platform.scheduler.placement.needs import REQUIRED_AFFINITY
from jobkit_platform.supervisor.settings import VARIABLE

# Keeps an ended pod until its outcome is in the job's status, even if the scheduler is down at the time.
FINALIZER = "jobkit.dev/outcome"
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


def route(job: Job) -> dict[str, Json]:
    """What leads from the gateway to a model's ready replicas, by where each is created."""
    metadata, port = _metadata(job, f"model-{job.uid}"), {"port": MODEL_PORT}
    backend = {"service": {"name": metadata["name"], "port": {"number": MODEL_PORT}}}
    rule = {"http": {"paths": [{"path": job.route, "pathType": "Prefix", "backend": backend}]}}
    return {
        f"/api/v1/namespaces/{job.namespace}/services": {
            "metadata": metadata,
            "spec": {"clusterIP": "None", "selector": {UID_LABEL: job.uid}, "ports": [port]},
        },
        f"/apis/networking.k8s.io/v1/namespaces/{job.namespace}/ingresses": {
            "metadata": metadata,
            "spec": {"ingressClassName": GATEWAY, "rules": [rule]},
        },
    }


def task_labels(attempt: int, role: str, index: int) -> dict[str, str]:
    return {"jobkit.dev/attempt": str(attempt), ROLE_LABEL: role, INDEX_LABEL: str(index)}


def pod(job: Job, task: Json, config: Config) -> Json:
    template = deepcopy(sized(job.roles[task["role"]], job.status)["template"])
    attempt, given = job.status["attempt"], template.get("metadata", {})
    metadata = _metadata(job, pod_name(job, attempt, task))
    metadata["labels"] = (
        given.get("labels", {}) | metadata["labels"] | task_labels(attempt, task["role"], task["index"])
    )
    metadata.update(annotations=given.get("annotations", {}), finalizers=[FINALIZER])

    spec = template["spec"]
    spec.update(
        hostname=task_name(task),
        subdomain=job.name,
        restartPolicy="Never",
        terminationGracePeriodSeconds=grace.of_one_task(job.spec, job.status),
    )
    on_its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [task["node"]]}]}
    node_affinity = {REQUIRED_AFFINITY: {"nodeSelectorTerms": [on_its_node]}}
    spec["affinity"] = {**(spec.get("affinity") or {}), "nodeAffinity": node_affinity}
    mount_volume(spec)
    _mount_shared_memory(spec)
    own_variables, late_variables = environment.role_variables(job, task)
    settings, variables = _settings(job, task, late_variables), environment.variables(job, task) | own_variables
    settings["supplies"] = supplies.attach(job, task, spec)
    supervise(job, spec["containers"][0], job.status["images"][task["role"]], settings, variables, config)
    confine(spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _add(owner: Json, key: str, item: object) -> None:
    owner[key] = [*(owner.get(key) or []), item]


def confine(spec: Json) -> None:
    for name in SCHEDULER_ONLY_FIELDS:
        spec.pop(name, None)
    spec.update(automountServiceAccountToken=False, enableServiceLinks=False)
    _add(spec, "imagePullSecrets", {"name": REGISTRY_SECRET})
    for container in (*(spec.get("initContainers") or []), *spec["containers"]):
        _confine(container)


def _confine(container: Json) -> None:
    devices.confine(container)
    # With raw sockets a task could forge ARP replies, and read its neighbours' traffic.
    security = container["securityContext"] = container.get("securityContext") or {}
    security["capabilities"] = security.get("capabilities") or {}
    _add(security["capabilities"], "drop", "NET_RAW")


def mount_volume(spec: Json) -> None:
    _add(spec, "volumes", {"name": VOLUME_CLAIM, "persistentVolumeClaim": {"claimName": VOLUME_CLAIM}})
    _add(spec["containers"][0], "volumeMounts", {"name": VOLUME_CLAIM, "mountPath": VOLUME})


def _mount_shared_memory(spec: Json) -> None:
    main = spec["containers"][0]
    if not any(mount["mountPath"].rstrip("/") == SHARED_MEMORY for mount in main["volumeMounts"]):
        # As large as the task's memory limit, or the host's memory.
        _add(spec, "volumes", {"name": "jobkit-shm", "emptyDir": {"medium": "Memory"}})
        _add(main, "volumeMounts", {"name": "jobkit-shm", "mountPath": SHARED_MEMORY})


def _settings(job: Job, task: Json, late_variables: list[Json]) -> Json:
    role = job.roles[task["role"]]
    pod_spec = role["template"]["spec"]
    return {
        "task": task_name(task),
        "attempt": job.status["attempt"],
        "restart": task.get("restarts", 0),
        "gang": _gang(job, task),
        "domain": f"{job.name}.{job.namespace}.svc",
        "lostAttempts": job.status.get("lostAttempts", []),
        "facts": environment.facts(job),
        "sizes": environment.sizes(job),
        "variables": late_variables,
        "keptVariables": [it["name"] for it in pod_spec["containers"][0].get("env") or []] if late_variables else [],
        "aliases": _aliases(job),
        "ownsHostsFile": len(pod_spec["containers"]) == 1 and not pod_spec.get("initContainers"),
        "ssh": {"port": SSH_PORT, "keys": role.get("sshKeys", [])} if role.get("ssh") else {},
        "checkpointDirs": role.get("checkpointDirs", []),
    }


def supervise(job: Job, main: Json, image: Json, settings: Json, ours: dict[str, str], config: Config) -> None:
    """`image` is from status.images, `settings` are the supervisor's for this task, and `ours` its variables."""
    command, arguments = main.pop("command", None), main.pop("args", None)
    if not command:  # Kubernetes' rule: args replace the image's Cmd and follow its Entrypoint
        command = [literal(word) for word in image.get("entrypoint", [])]
        arguments = arguments or [literal(word) for word in image.get("cmd", [])]
    given = main.get("env") or []
    settings = settings | {
        "volume": VOLUME,
        "folder": job.folder,
        "code": job.spec.get("code"),
        "mendedCode": job.spec.get("mendedCode"),
        "reservedMemory": _memory_without_limit(main),
        "keepWorkingDir": "workingDir" in main,
        "leaseSeconds": config.lease_seconds,
        "logLimitBytes": config.log_limit_bytes,
        "secrets": [variable["name"] for variable in given if "secretKeyRef" in (variable.get("valueFrom") or {})],
    }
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


def _memory_without_limit(main: Json) -> int | None:
    """What is reserved for a container that can take more."""
    has_limit = "memory" in ((main.get("resources") or {}).get("limits") or {})
    return None if has_limit else int(container_requests(main).get("memory", 0))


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
