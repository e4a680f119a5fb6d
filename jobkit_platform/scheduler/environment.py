"""The variables by which a task knows itself and finds the others."""

import json
from collections import Counter

from jobkit.model import ARRAY_LABEL, SERVICE_LABEL, Json, input_variable, sweep_variable
from jobkit.model.job import Job, sized
from jobkit.model.quantities import container_requests, seconds
from jobkit.model.spec import DEFAULT_AUTOSAVE_SECONDS, RoleSpec
from jobkit.model.status import TaskStatus
from jobkit.model.volume import CHECKPOINTS, ELEMENTS, OUTPUT, VOLUME, as_tasks_see
from jobkit_platform.common.pods import threads
from jobkit_platform.common.portable.placeholders import Placeholders, needs_addresses
from jobkit_platform.common.portable.protocol import MAX_VARIABLE_BYTES

TORCH_PORT = 29500
TENSORFLOW_PORT = 2222
TENSORFLOW_ROLES = ("chief", "master", "worker", "ps", "evaluator")
# A list of all tasks in each task's pod grows with the square of the job.
MAX_TASKS_IN_POD, MAX_BYTES_IN_ALL_PODS = 512, 32 << 20


def facts(job: Job) -> Json:
    """Return what the placeholders of the same names stand for."""
    return {
        "job": job.name,
        "name": job.spec.display_name or job.name,
        "id": job.folder.partition("/")[2].replace(f"/{ELEMENTS}/", "-"),
        "namespace": job.namespace,
        "user": job.user,
        "vc": job.spec.virtual_cluster,
        "folder": as_tasks_see(job.folder),
        "attempt": job.status.attempt,
        "retries": job.status.retries,
        **{f"{name}.processes": _processes(role) for name, role in job.roles.items()},
    }


def sizes_and_times(job: Job) -> Json:
    """Return the further facts that only the supervisor uses."""
    limit, attempt, found = job.spec.time_limit_seconds, job.status.last_attempt, dict[str, object]()
    for name, role in job.roles.items():
        found[f"{name}.gpus"] = role.gpus
        found[f"{name}.cpus"] = max(1, int(container_requests(sized(role, job.status).main).get("cpu", 1)))
    deadline = int(seconds(attempt.started_at)) + limit - job.status.run_seconds if limit and attempt else 0
    return found | {"deadline": deadline, "uid": job.labels.get(ARRAY_LABEL, job.uid)}


def _processes(role: RoleSpec) -> int:
    return role.gpus or max(1, int(container_requests(role.main).get("cpu", 1)))


def sizes(job: Job) -> dict[str, int]:
    return Counter(task.role for task in job.status.tasks)


def role_variables(job: Job, task: TaskStatus) -> tuple[dict[str, str], list[Json]]:
    """Return the role's variables that go in the pod, where $(NAME) finds them, and those left to the supervisor.

    The supervisor gets the ones that need addresses, and the ones that would make every pod of a large job large.
    """
    count = len(job.status.tasks)
    early, late, room = [], [], min(MAX_VARIABLE_BYTES, MAX_BYTES_IN_ALL_PODS // count)
    if _has_tensorflow(job, task) and count > MAX_TASKS_IN_POD:
        late.append({"name": "TF_CONFIG", "value": _tensorflow_with_placeholders(job, task)})
    for variable in job.roles[task.role].variables:
        if variable.only_index not in (None, task.index):
            continue
        text = variable.name + variable.value
        cost = len(text) * (count if "each " in text else 1)
        if variable.for_each is not None or needs_addresses(text) or cost > room:
            late.append(variable.to_json())
        else:
            early.append(variable.to_json())
            room -= cost
    filled = Placeholders(facts(job), sizes(job), task.name).variables(early)
    return {name: value for name, value in filled.items() if len(value) <= MAX_VARIABLE_BYTES}, late


def variables(job: Job, task: TaskStatus) -> dict[str, str]:
    role = sized(job.roles[task.role], job.status)
    result: dict[str, object] = {
        "JOBKIT_JOB": job.name,
        "JOBKIT_ATTEMPT": job.status.attempt,
        "JOBKIT_ROLE": task.role,
        "JOBKIT_INDEX": task.index,
        "JOBKIT_REPLICAS": sum(other.role == task.role for other in job.status.tasks),
        "JOBKIT_VOLUME": VOLUME,
        "JOBKIT_CHECKPOINT_DIR": as_tasks_see(job.folder, CHECKPOINTS),
        "JOBKIT_OUTPUT_DIR": as_tasks_see(job.output_folder),
        "PYTHONUNBUFFERED": 1,
    }
    result |= {input_variable(name): as_tasks_see(it, OUTPUT) for name, it in job.status.inputs.items()}
    if element := job.spec.element:
        result |= {"JOBKIT_ARRAY": element.array, "JOBKIT_ARRAY_INDEX": element.index}
        result |= {sweep_variable(name): value for name, value in element.values.items()}
    if SERVICE_LABEL not in job.labels:
        autosave = job.spec.autosave_seconds
        result["JOBKIT_AUTOSAVE_SECONDS"] = DEFAULT_AUTOSAVE_SECONDS if autosave is None else autosave
    if release := task.release:
        result["JOBKIT_MODEL"], result["JOBKIT_MODEL_VERSION"] = release.model, release.version
        result["JOBKIT_MODEL_PUBLIC"] = release.public
    if container_requests(role.main).get("cpu"):
        result["OMP_NUM_THREADS"] = threads(role)
    if "pytorch" in job.spec.conventions and role.awaited:
        result |= _pytorch(job, task)
    if _has_tensorflow(job, task) and len(job.status.tasks) <= MAX_TASKS_IN_POD:
        result |= _tensorflow(job, task)
    return {name: str(value) for name, value in result.items()}


def _address(job: Job, task: TaskStatus) -> str:
    """The address is the same in every attempt. A lone task uses its host name, and so does not wait for DNS."""
    return task.name if len(job.status.tasks) == 1 else f"{task.name}.{job.name}"


def _pytorch(job: Job, task: TaskStatus) -> Json:
    roles = job.roles
    ranks = [other for other in job.status.tasks if roles[other.role].awaited]
    rank, master, gpus = ranks.index(task), _address(job, ranks[0]), roles[task.role].gpus
    # jobkit_task.launchers reads this.
    shape = {"JOBKIT_LAUNCHERS": f"{len(ranks)} {rank} {max(1, gpus)} {master} {TORCH_PORT}"}
    return {
        **(shape if "launchers" in job.spec.conventions else {}),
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


def _has_tensorflow(job: Job, task: TaskStatus) -> bool:
    return "tensorflow" in job.spec.conventions and task.role in TENSORFLOW_ROLES


def _is_tensorflow_peer(role: str, task: TaskStatus) -> bool:
    return role in TENSORFLOW_ROLES and (role != "evaluator" or task.role == "evaluator")


def _tensorflow_config(cluster: dict[str, list[str]], task: TaskStatus) -> str:
    return json.dumps({"cluster": cluster, "task": {"type": task.role, "index": task.index}})


def _tensorflow(job: Job, task: TaskStatus) -> Json:
    cluster: dict[str, list[str]] = {}
    for other in job.status.tasks:
        if _is_tensorflow_peer(other.role, task):
            cluster.setdefault(other.role, []).append(f"{_address(job, other)}:{TENSORFLOW_PORT}")
    return {"TF_CONFIG": _tensorflow_config(cluster, task)}


def _tensorflow_with_placeholders(job: Job, task: TaskStatus) -> str:
    roles = [role for role in sizes(job) if _is_tensorflow_peer(role, task)]
    config = _tensorflow_config({role: [role] for role in roles}, task)
    for role in roles:
        config = config.replace(f'["{role}"]', "[{{each " + role + '}}"{{host}}:' + str(TENSORFLOW_PORT) + '"{{end}}]')
    return config
