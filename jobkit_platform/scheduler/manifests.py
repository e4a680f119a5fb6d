"""The pods, the Services and the route that a placed job runs as."""

import posixpath
from collections import Counter
from copy import deepcopy

from jobkit.model import (
    API_VERSION,
    ARRAY_LABEL,
    ELEMENT_LABEL,
    ELEMENT_PLACEHOLDER,
    GATEWAY,
    JOB_LABEL,
    KIND,
    MODEL_PORT,
    SERVICE_LABEL,
    UID_LABEL,
    Json,
)
from jobkit.model.job import SSH_PORT, Job, sized
from jobkit.model.spec import RoleSpec
from jobkit.model.status import TaskStatus
from jobkit_platform.common import pods, supplies
from jobkit_platform.common.config import Config
from jobkit_platform.scheduler import environment
from jobkit_platform.scheduler.lifecycle import grace, marks, volumes
from jobkit_platform.scheduler.lifecycle.pod_names import pod_name
from jobkit_platform.scheduler.placement.needs import REQUIRED_AFFINITY

# This keeps an ended pod until its outcome is in the job's status, even if the scheduler is down at the time.
FINALIZER = "jobkit.dev/outcome"
SHARED_MEMORY = "/dev/shm"


def _metadata(job: Job, name: str) -> Json:
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": job.name, "uid": job.uid, "controller": True}
    return {"name": name, "labels": {JOB_LABEL: job.name, UID_LABEL: job.uid}, "ownerReferences": [owner]}


def service(job: Job) -> Json:
    """Return the Service that makes ROLE-INDEX.JOB resolve."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {UID_LABEL: job.uid}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": _metadata(job, job.name), "spec": spec}


def route(job: Job) -> dict[str, Json]:
    """Return what leads from the gateway to a model's ready replicas, by where each is created."""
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


def pod(job: Job, task: TaskStatus, config: Config) -> Json:
    template = deepcopy(sized(job.roles[task.role], job.status).template)
    attempt, given = job.status.attempt, template.get("metadata", {})
    metadata = _metadata(job, pod_name(job, attempt, task))
    metadata["labels"] = given.get("labels", {}) | metadata["labels"] | pods.task_labels(attempt, task.role, task.index)
    if job.spec.element:
        metadata["labels"] |= {ARRAY_LABEL: job.labels.get(ARRAY_LABEL, ""), ELEMENT_LABEL: str(job.spec.element.index)}
    metadata.update(annotations=given.get("annotations", {}), finalizers=[FINALIZER])

    spec = template["spec"]
    spec.update(
        hostname=task.name,
        subdomain=job.name,
        restartPolicy="Never",
        terminationGracePeriodSeconds=grace.of_one_task(job.spec, job.status),
    )
    on_its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [task.node]}]}
    node_affinity = {REQUIRED_AFFINITY: {"nodeSelectorTerms": [on_its_node]}}
    spec["affinity"] = {**(spec.get("affinity") or {}), "nodeAffinity": node_affinity}
    pods.mount_volume(spec)
    _mount_shared_memory(spec)
    _mount_generated_folders(spec, job.roles[task.role])
    if job.roles[task.role].remote_commands:
        _search_for_peers(spec, job)
    own_variables, late_variables = environment.role_variables(job, task)
    settings, variables = _settings(job, task, late_variables), environment.variables(job, task) | own_variables
    settings["supplies"] = supplies.attach(job, task.role, spec)
    settings |= volumes.watch(spec)
    settings["idleSeconds"] = config.idle_seconds if job.labels.get(SERVICE_LABEL) == "shell" else 0
    hang_seconds = config.hang_seconds if job.spec.hang_after_seconds is None else job.spec.hang_after_seconds
    settings["hangSeconds"] = hang_seconds if marks.can_hang(job) else 0
    pods.supervise(job, spec["containers"][0], job.status.images[task.role], settings, variables, config)
    pods.confine(spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _mount_shared_memory(spec: Json) -> None:
    main = spec["containers"][0]
    if not any(mount["mountPath"].rstrip("/") == SHARED_MEMORY for mount in main["volumeMounts"]):
        # It is as large as the task's memory limit, or the host's memory.
        pods.append_to(spec, "volumes", {"name": "jobkit-shm", "emptyDir": {"medium": "Memory"}})
        pods.append_to(main, "volumeMounts", {"name": "jobkit-shm", "mountPath": SHARED_MEMORY})


def _mount_generated_folders(spec: Json, role: RoleSpec) -> None:
    """A task that is not root could not make these folders."""
    main = spec["containers"][0]
    taken = {mount["mountPath"].rstrip("/") for mount in main["volumeMounts"]}
    for number, folder in enumerate(sorted(set(map(posixpath.dirname, role.generated_files)) - taken)):
        pods.append_to(spec, "volumes", {"name": f"jobkit-generated-{number}", "emptyDir": {}})
        pods.append_to(main, "volumeMounts", {"name": f"jobkit-generated-{number}", "mountPath": folder})


def _search_for_peers(spec: Json, job: Job) -> None:
    """MPI and Slurm use bare host names, which a task that is not root cannot put in its hosts file."""
    spec["dnsConfig"] = spec.get("dnsConfig") or {}
    pods.append_to(spec["dnsConfig"], "searches", f"{job.name}.{job.namespace}.svc.cluster.local")


def _settings(job: Job, task: TaskStatus, late_variables: list[Json]) -> Json:
    role = job.roles[task.role]
    pod_spec = role.pod
    return {
        "task": task.name,
        "attempt": job.status.attempt,
        "restart": task.restarts,
        "gang": _gang(job, task),
        "domain": f"{job.name}.{job.namespace}.svc",
        "lostAttempts": job.status.lost_attempts,
        "facts": environment.facts(job) | environment.sizes_and_times(job),
        "sizes": environment.sizes(job),
        "variables": late_variables,
        "keptVariables": [it["name"] for it in pod_spec["containers"][0].get("env") or []] if late_variables else [],
        "aliases": _aliases(job),
        # The kubelet writes the file anew for each container that starts. Init containers start before the task's.
        "ownsHostsFile": len(pod_spec["containers"]) == 1,
        "ssh": {"port": SSH_PORT, "keys": role.ssh_keys} if role.ssh else {},
        "checkpointDirs": role.checkpoint_dirs,
        "remoteCommands": bool(role.remote_commands),
        "generatedFiles": role.generated_files,
        "workspace": {"folder": posixpath.dirname(job.code_folder), "version": it.version}
        if (it := job.spec.workspace)
        else {},
        "shareFiles": job.spec.share_files is not False,
        "output": job.output_folder,
        "swept": {ELEMENT_PLACEHOLDER: str(element.index), **element.values} if (element := job.spec.element) else {},
    }


def _aliases(job: Job) -> dict[str, list[str]]:
    """A task that takes commands also answers to its bare host name, which is what MPI's host files hold."""
    aliases = {
        name: [*([name + "-{{index}}"] if role.ssh or role.remote_commands else []), *role.aliases]
        for name, role in job.roles.items()
    }
    return {name: names for name, names in aliases.items() if names}


def _gang(job: Job, task: TaskStatus) -> dict[str, int]:
    roles = job.roles
    own = roles[task.role]
    members = {name for name, role in roles.items() if own.gang and role.gang and role.group == own.group}
    return Counter(other.role for other in job.status.tasks if other.role in members)
