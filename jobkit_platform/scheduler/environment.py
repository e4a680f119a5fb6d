"""The variables by which a task knows itself and finds the others."""

import json
import math
from collections import Counter

from jobkit.model import SERVICE_LABEL, Json, input_variable
from jobkit.model.job import Job, gpus_per_task, main_container, sized, task_name
from jobkit.model.quantities import container_requests
from jobkit.model.volume import VOLUME
from jobkit_platform.supervisor.placeholders import Placeholders, needs_addresses
from jobkit_platform.supervisor.settings import MAX_VARIABLE_BYTES

AUTOSAVE_SECONDS = 600
TORCH_PORT = 29500
TENSORFLOW_PORT = 2222
TENSORFLOW_ROLES = ("chief", "master", "worker", "ps", "evaluator")
# A list of all tasks in each task's pod grows with the square of the job.
MAX_TASKS_IN_POD, MAX_BYTES_IN_ALL_PODS = 512, 32 << 20


def facts(job: Job) -> Json:
    """What the placeholders of the same names stand for."""
    return {
        "job": job.name,
        "name": job.spec.get("displayName", job.name),
        "id": job.folder.rpartition("/")[2],
        "namespace": job.namespace,
        "user": job.namespace.removeprefix("user-"),
        "vc": job.spec["virtualCluster"],
        "folder": f"{VOLUME}/{job.folder}",
        "attempt": job.status["attempt"],
        "retries": job.status["retries"],
        **{f"{name}.processes": _processes(role) for name, role in job.roles.items()},
    }


def _processes(role: Json) -> int:
    return gpus_per_task(role) or max(1, int(container_requests(main_container(role)).get("cpu", 1)))


def sizes(job: Job) -> dict[str, int]:
    return Counter(task["role"] for task in job.status["tasks"])


def role_variables(job: Job, task: Json) -> tuple[dict[str, str], list[Json]]:
    """Those of the role's variables that go in the pod, where $(NAME) finds them, and those left to the supervisor.

    It gets the ones that need addresses, and the ones that would make every pod of a large job large.
    """
    count = len(job.status["tasks"])
    early, late, room = [], [], min(MAX_VARIABLE_BYTES, MAX_BYTES_IN_ALL_PODS // count)
    if _has_tensorflow(job, task) and count > MAX_TASKS_IN_POD:
        late.append({"name": "TF_CONFIG", "value": _tensorflow_with_placeholders(job, task)})
    for variable in job.roles[task["role"]].get("variables", []):
        if variable.get("onlyIndex", task["index"]) != task["index"]:
            continue
        text = variable["name"] + variable["value"]
        cost = len(text) * (count if "each " in text else 1)
        if "forEach" in variable or needs_addresses(text) or cost > room:
            late.append(variable)
        else:
            early.append(variable)
            room -= cost
    filled = Placeholders(facts(job), sizes(job), task_name(task)).variables(early)
    return {name: value for name, value in filled.items() if len(value) <= MAX_VARIABLE_BYTES}, late


def variables(job: Job, task: Json) -> dict[str, str]:
    role, folder = sized(job.roles[task["role"]], job.status), f"{VOLUME}/{job.folder}"
    result = {
        "JOBKIT_JOB": job.name,
        "JOBKIT_ATTEMPT": job.status["attempt"],
        "JOBKIT_ROLE": task["role"],
        "JOBKIT_INDEX": task["index"],
        "JOBKIT_REPLICAS": sum(other["role"] == task["role"] for other in job.status["tasks"]),
        "JOBKIT_VOLUME": VOLUME,
        "JOBKIT_CHECKPOINT_DIR": f"{folder}/checkpoints",
        "JOBKIT_OUTPUT_DIR": f"{folder}/output",
        "PYTHONUNBUFFERED": 1,
    }
    result |= {input_variable(name): f"{VOLUME}/{it}/output" for name, it in job.status.get("inputs", {}).items()}
    if SERVICE_LABEL not in job.labels:
        result["JOBKIT_AUTOSAVE_SECONDS"] = job.spec.get("autosaveSeconds", AUTOSAVE_SECONDS)
    if release := task.get("release"):
        result["JOBKIT_MODEL"], result["JOBKIT_MODEL_VERSION"] = release["model"], release["version"]
        result["JOBKIT_MODEL_PUBLIC"] = release["public"]
    if container_requests(main_container(role)).get("cpu"):
        result["OMP_NUM_THREADS"] = threads(role)
    if "pytorch" in job.spec["conventions"] and role["awaited"]:
        result |= _pytorch(job, task)
    if _has_tensorflow(job, task) and len(job.status["tasks"]) <= MAX_TASKS_IN_POD:
        result |= _tensorflow(job, task)
    return {name: str(value) for name, value in result.items()}


def threads(role: Json) -> int:
    """For each process. Libraries would otherwise start one for every core of the host."""
    return max(1, math.ceil(container_requests(main_container(role))["cpu"] / max(1, gpus_per_task(role))))


def _address(job: Job, task: Json) -> str:
    """The same in every attempt. A lone task uses its host name, and so does not wait for DNS."""
    return task_name(task) if len(job.status["tasks"]) == 1 else f"{task_name(task)}.{job.name}"


def _pytorch(job: Job, task: Json) -> Json:
    roles = job.roles
    ranks = [other for other in job.status["tasks"] if roles[other["role"]]["awaited"]]
    rank, master, gpus = ranks.index(task), _address(job, ranks[0]), gpus_per_task(roles[task["role"]])
    # For jobkit_task.launchers.
    shape = {"JOBKIT_LAUNCHERS": f"{len(ranks)} {rank} {max(1, gpus)} {master} {TORCH_PORT}"}
    return {
        **(shape if "launchers" in job.spec["conventions"] else {}),
        "MASTER_ADDR": master,
        "MASTER_PORT": TORCH_PORT,
        "RANK": rank,
        "NODE_RANK": rank,
        "WORLD_SIZE": len(ranks),
        # With several GPUs a launcher is needed, and Lightning takes this variable to mean that one has run.
        **({"LOCAL_RANK": 0} if gpus <= 1 else {}),
        # torchrun reads the defaults of its flags from these.
        "PET_MASTER_ADDR": master,
        "PET_MASTER_PORT": TORCH_PORT,
        "PET_NODE_RANK": rank,
        "PET_NNODES": len(ranks),
        "PET_NPROC_PER_NODE": max(1, gpus),
    }


def _has_tensorflow(job: Job, task: Json) -> bool:
    return "tensorflow" in job.spec["conventions"] and task["role"] in TENSORFLOW_ROLES


def _is_tensorflow_peer(role: str, task: Json) -> bool:
    return role in TENSORFLOW_ROLES and (role != "evaluator" or task["role"] == "evaluator")


def _tensorflow_config(cluster: dict[str, list[str]], task: Json) -> str:
    return json.dumps({"cluster": cluster, "task": {"type": task["role"], "index": task["index"]}})


def _tensorflow(job: Job, task: Json) -> Json:
    cluster: dict[str, list[str]] = {}
    for other in job.status["tasks"]:
        if _is_tensorflow_peer(other["role"], task):
            cluster.setdefault(other["role"], []).append(f"{_address(job, other)}:{TENSORFLOW_PORT}")
    return {"TF_CONFIG": _tensorflow_config(cluster, task)}


def _tensorflow_with_placeholders(job: Job, task: Json) -> str:
    roles = [role for role in sizes(job) if _is_tensorflow_peer(role, task)]
    config = _tensorflow_config({role: [role] for role in roles}, task)
    for role in roles:
        config = config.replace(f'["{role}"]', "[{{each " + role + '}}"{{host}}:' + str(TENSORFLOW_PORT) + '"{{end}}]')
    return config
