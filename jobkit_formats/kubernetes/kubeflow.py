"""Reads Kubeflow's TFJob and PyTorchJob, from v1alpha1 to v1."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from jobkit.model import GPU, Json
from jobkit.model.job import to_name
from jobkit.model.quantities import container_requests
from jobkit.text import suggestion
from jobkit_formats import native, pod
from jobkit_formats.documents import Location
from jobkit_formats.kubernetes import manifest
from jobkit_formats.kubernetes.manifest import WEIGHTY_KEYS, CleanUp, Manifest, Metadata, ReplicaSpec, RunPolicy
from jobkit_formats.native import NativeJob, Role, Variable
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Count, Port, Replicas, Section, Source, Text, one_of

# By default the operator leaves a finished job's pods running, and workers often end just after their leader.
LINGER_SECONDS = 30


@dataclass(frozen=True)
class Framework:
    specs_field: str
    roles: tuple[str, ...]
    container: str
    port_name: str
    port: int
    restart_policy: str


TENSORFLOW = Framework(
    "tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator"), "tensorflow", "tfjob-port", 2222, "Never"
)
PYTORCH = Framework("pytorchReplicaSpecs", ("Master", "Worker"), "pytorch", "pytorchjob-port", 23456, "OnFailure")


class RendezvousOption(Section):
    key: str
    value: Text


class Elastic(Section):
    ignored: ClassVar = {"metrics": "the size is chosen each time that the job starts, and does not change as it runs"}

    min_replicas: Replicas | None = None
    max_replicas: Replicas | None = None
    rdzv_backend: Annotated[str, one_of("c10d", "etcd", "etcd-v2")] = "c10d"
    rdzv_host: str | None = None
    rdzv_port: Port | None = None
    rdzv_id: str | None = None
    rdzv_conf: list[RendezvousOption] = Field(default_factory=list)
    standalone: bool = False
    n_proc_per_node: Replicas | None = None
    max_restarts: Count | None = None


class ListedReplicaSpec(ReplicaSpec):
    """In v1alpha1, the roles are a list, and each has its name and port inside it."""

    remarks_only: ClassVar = ("IsDefaultPS", "isDefaultPS")

    tf_replica_type: str | None = None
    replica_type: str | None = None
    tf_port: Port | None = None
    master_port: Port | None = None


class Chief(Section):
    replica_name: str
    replica_index: Annotated[int, Field(ge=0, le=0)] = 0


class Termination(Section):
    chief: Chief | None = None


class Spec(RunPolicy):
    """The policy's fields stood here before they moved to runPolicy, and the apiVersion does not tell which."""

    remarks_only: ClassVar = ("RuntimeId", "runtimeId")
    ignored: ClassVar = {
        **RunPolicy.ignored,
        "schedulerName": pod.PLACED_FOR_YOU,
        "tensorboard": "no TensorBoard is started beside the job",
        **dict.fromkeys(("tfImage", "pytorchImage", "backend"), "each role's template decides that"),
    }

    run_policy: RunPolicy = Field(default_factory=RunPolicy)
    replica_specs: list[ListedReplicaSpec] = Field(default_factory=list)
    termination_policy: Termination = Field(default_factory=Termination)
    cleanup_pod_policy: CleanUp | None = None


class TensorFlowSpec(Spec):
    tf_replica_specs: dict[str, ReplicaSpec] = Field(default_factory=dict)
    success_policy: Annotated[str, one_of("", "AllWorkers")] = ""
    enable_dynamic_worker: bool = False


class PyTorchSpec(Spec):
    pytorch_replica_specs: dict[str, ReplicaSpec] = Field(default_factory=dict)
    nproc_per_node: Annotated[str, Field(pattern="^(auto|cpu|gpu|[1-9][0-9]{0,3})$")] | None = None
    elastic_policy: Elastic | None = None


class KubeflowManifest(Manifest):
    api_version: Annotated[str, Field(pattern=r"^(kubeflow|tensorflow)\.org/v1((alpha|beta)[12])?$")]
    kind: Annotated[str, one_of("TFJob", "PyTorchJob")]


def translate(source: Source, request: Request) -> NativeJob:
    source.weighty_keys = WEIGHTY_KEYS
    head = source.parse(KubeflowManifest)
    framework = TENSORFLOW if head.kind == "TFJob" else PYTORCH
    spec = source.parse(TensorFlowSpec, ("spec",)) if framework is TENSORFLOW else source.parse(PyTorchSpec, ("spec",))
    roles, ports = _roles(source, spec, framework, head.metadata)
    policy = manifest.run_policy(source, spec, spec.run_policy)
    settings = manifest.job_settings(source, request, head, roles, policy) | {
        "linger": None if (policy.clean_pod_policy or spec.cleanup_pod_policy or "None") != "None" else LINGER_SECONDS,
        # The job fails as the restarts reach the limit, so the last of them never gets to run.
        "totalRestarts": None if policy.backoff_limit is None else max(0, policy.backoff_limit - 1),
    }
    if isinstance(spec, PyTorchSpec) and spec.elastic_policy:
        _bound_workers(source, spec.elastic_policy, roles, bool(request.flags.replicas))
    for role in roles.values():
        role["replicas"] = role["replicas"] or 1
    if request.flags.replicas and "worker" not in roles:
        raise source.error(("spec",), "--replicas is for the role Worker, which this job does not have.")
    job = assemble(source, settings, request.flags)
    assembled = {name: role for name, role in (job.roles or {}).items() if role}
    if isinstance(spec, PyTorchSpec):
        _pytorch(source, spec, assembled, ports)
    elif isinstance(spec, TensorFlowSpec):
        _tensorflow(source, spec, assembled, ports, lists_evaluator=head.api_version.endswith("/v1"))
    wanted = policy.scheduling_policy and policy.scheduling_policy.min_available
    if wanted and wanted < sum(role.min_replicas or role.replicas or 1 for role in assembled.values()):
        source.ignore(("spec", "runPolicy", "schedulingPolicy", "minAvailable"), "all of the tasks start together")
    return job


def _roles(source: Source, spec: Spec, framework: Framework, metadata: Metadata) -> tuple[Json, dict[str, int]]:
    """Return each role's settings, and each role's port."""
    mapped = spec.tf_replica_specs if isinstance(spec, TensorFlowSpec) else getattr(spec, "pytorch_replica_specs", {})
    given: list[tuple[str, Location, ReplicaSpec, int | None]] = [
        (name, ("spec", framework.specs_field, name), replica, None) for name, replica in mapped.items()
    ]
    for place, listed in enumerate(spec.replica_specs):
        name = listed.tf_replica_type or listed.replica_type or "Master"
        given.append((name, ("spec", "replicaSpecs", place), listed, listed.tf_port or listed.master_port))
    roles: Json = {}
    ports = {}
    for spelt, location, replica, port in given:
        name = spelt.strip().lower()
        if name not in map(str.lower, framework.roles):
            raise source.error(location, f"{spelt[:60]!r} is not a role. {suggestion(spelt, framework.roles, 'roles')}")
        if name in roles or {name, *roles} >= {"chief", "master"}:
            raise source.error(location, f"the job already has a {name if name in roles else 'leader'}. Keep one.")
        if name in ("chief", "master") and (replica.replicas or 1) > 1:
            raise source.error((*location, "replicas"), f"there can be only one {spelt}. Make the others Workers.")
        if replica.replicas == 0:
            continue
        template = _template(source, (*location, "template"), framework)
        # The role's policy overwrites the template's, but v1alpha1 has only the template's.
        in_template = template["spec"].pop("restartPolicy", None)
        policy = replica.restart_policy or (in_template if isinstance(replica, ListedReplicaSpec) else None)
        policy = policy or framework.restart_policy
        if policy == "Always" and name not in ("ps", "evaluator"):
            source.remarks.notes.append(f"With restartPolicy Always, a {name} that succeeds runs again.")
        if in_template not in (None, policy):
            source.ignore((*location, "template", "spec", "restartPolicy"), f"the role's policy, {policy}, applies")
        named = (
            it for it in template["spec"]["containers"][0].get("ports", []) if it.get("name") == framework.port_name
        )
        ports[name] = port or next((it["containerPort"] for it in named), framework.port)
        roles[name] = {
            "replicas": replica.replicas,
            "restartPolicy": "OnSignal" if policy == "ExitCode" else policy,
            "aliases": _service_names(metadata, name),
            "template": template,
        }
    if not roles.keys() & {"chief", "master", "worker"}:
        raise source.error(("spec",), f"the job has no role that trains. Add a Worker under {framework.specs_field}.")
    return dict(sorted(roles.items())), ports


def _template(source: Source, location: Location, framework: Framework) -> Json:
    template = pod.read(source, location, framework.container)
    containers = template["spec"]["containers"]
    if len(containers) > 1 and not any(container["name"] == framework.container for container in containers):
        message = f"one of these containers must be named {framework.container}: it is the one that trains."
        raise source.error((*location, "spec", "containers"), message)
    containers.sort(key=lambda container: container["name"] != framework.container)
    return template


def _service_names(metadata: Metadata, role: str) -> list[str] | None:
    """Return the operator's host names for the tasks, which commands often spell out."""
    if not metadata.name:
        return None
    name, namespace = f"{to_name(metadata.name, 63)}-{role}-{{{{index}}}}", to_name(metadata.namespace, 63)
    return [name, f"{name}.{namespace}.svc", f"{name}.{namespace}.svc.cluster.local"]


def _set_variables(source: Source, role: Role, variables: dict[str, str], constants: dict[str, str]) -> None:
    """The operator's values come after the template's, and so win."""
    main = (role.template or {})["spec"]["containers"][0]
    for variable in list(main.get("env", [])):
        if variable["name"] in variables | constants:
            source.warn(("spec",), f"the template's {variable['name']} is ignored: the operator would set it too.")
            main["env"].remove(variable)
    role.variables = {name: Variable(value=value) for name, value in variables.items()} or None
    role.env = constants | (role.env or {}) or None


def _tensorflow(
    source: Source, spec: TensorFlowSpec, roles: dict[str, Role], ports: dict[str, int], lists_evaluator: bool
) -> None:
    leader: str = next(name for name in ("chief", "master", "worker") if name in roles)
    if chief := spec.termination_policy.chief:
        leader = chief.replica_name.lower()
        if leader not in roles.keys() - {"ps", "evaluator"}:
            raise source.error(("spec", "terminationPolicy"), f"the job has no {chief.replica_name[:60]} to be chief.")
    if leader != "worker" or not spec.success_policy:
        roles[leader].set(succeed_with_first=True)
    for name, role in roles.items():
        if name in ("ps", "evaluator"):
            role.set(awaited=False)
        if name == "worker" and spec.enable_dynamic_worker:
            role.set(max_failed=role.replicas)
        if sum(each.replicas or 1 for each in roles.values()) > 1:
            listed = [other for other in roles if other != "evaluator" or lists_evaluator]
            config = _sparse_config(name, ports) if spec.enable_dynamic_worker else _config(name, listed, ports)
            _set_variables(source, role, {"TF_CONFIG": config}, {})


def _task(role: str) -> str:
    return '"task":{"type":"' + role + '","index":{{index}}}'


def _config(role: str, listed: list[str], ports: dict[str, int]) -> str:
    cluster = ",".join(native.addresses(other, ports[other]) for other in listed)
    return '{"cluster":{' + cluster + "}," + _task(role) + ',"environment":"cloud"}'


def _sparse_config(role: str, ports: dict[str, int]) -> str:
    """A worker knows the parameter servers and itself, and a parameter server only itself."""
    own = f'"{role}":{{"{{{{index}}}}":"{{{{host}}}}:{ports[role]}"}}'
    servers = [native.addresses("ps", ports["ps"])] if "ps" in ports and role != "ps" else []
    return '{"cluster":{' + ",".join([*servers, own]) + "}," + _task(role) + "}"


def _bound_workers(source: Source, elastic: Elastic, roles: Json, resized: bool) -> None:
    at = ("spec", "elasticPolicy")
    if "worker" not in roles:
        raise source.error(at, "an elastic job needs the role Worker. Add it.")
    wanted = roles["worker"]["replicas"]
    least = elastic.min_replicas or elastic.max_replicas or wanted or 1
    most = elastic.max_replicas or least
    if least > most:
        raise source.error((*at, "minReplicas"), f"minReplicas is above maxReplicas, which is {most}.")
    size = max(least, min(wanted or most, most))
    if wanted not in (None, size) and not resized:
        source.warn(at, f"Worker's {wanted} replicas are outside these bounds, so the job asks for {size}.")
    elif size < most and not resized:
        source.remarks.notes.append(f"The job asks for {size} workers. With --replicas {most}, it takes all that fit.")
    roles["worker"] |= {"replicas": size, "minReplicas": least}


def _pytorch(source: Source, spec: PyTorchSpec, roles: dict[str, Role], ports: dict[str, int]) -> None:
    elastic = spec.elastic_policy
    if elastic and elastic.n_proc_per_node and spec.nproc_per_node:
        raise source.error(("spec", "nprocPerNode"), "elasticPolicy.nProcPerNode is set too. Keep one.")
    processes = str((elastic and elastic.n_proc_per_node) or spec.nproc_per_node or "auto")
    each = f"*{processes}" if processes.isdigit() else ""
    shared = {"PET_NNODES": "{{" + " + ".join(f"{name}.count" for name in roles) + "}}"}
    constants = {"PET_NPROC_PER_NODE": processes}
    if "master" in roles:
        roles["master"].set(succeed_with_first=True)
        shared |= dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), "{{master-0.host}}")
        shared["WORLD_SIZE"] = "{{" + " + ".join(f"{name}.count{each}" for name in roles) + "}}"
        constants |= dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), str(ports["master"]))
    if elastic:
        workers = roles["worker"]
        workers.min_succeeded = None if "master" in roles else 1
        shared["PET_NNODES"] = f"{workers.min_replicas}:{max(elastic.max_replicas or 0, workers.replicas or 1)}"
        endpoint, rendezvous = _rendezvous(source, elastic, ports["worker"])
        shared, constants = shared | endpoint, constants | rendezvous
    for name, role in roles.items():
        rank = "0" if name == "master" else "{{index + 1}}"
        ranks = dict.fromkeys(("RANK", "PET_NODE_RANK"), rank) if "master" in roles else {}
        _set_variables(source, role, shared | ranks, constants)
        _add_what_the_operator_lacks(name, role, rank if "master" in roles else "{{index}}", processes)


def _add_what_the_operator_lacks(name: str, role: Role, rank: str, processes: str) -> None:
    """Lightning reads NODE_RANK. And without GPUs, torchrun's `auto` would count the host's cores, not the task's."""
    role.variables = (role.variables or {}) | {"NODE_RANK": Variable(value=rank)}
    main = (role.template or {})["spec"]["containers"][0]
    gpus = container_requests(main).get(GPU) if role.gpus is None else role.gpus
    if role.env and role.env["PET_NPROC_PER_NODE"] == processes and processes in ("auto", "cpu") and not gpus:
        del role.env["PET_NPROC_PER_NODE"]
        role.variables["PET_NPROC_PER_NODE"] = Variable(value="{{" + name + ".processes}}")


def _rendezvous(source: Source, elastic: Elastic, port: int) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables that have placeholders, and those that have none."""
    backend, host, options = elastic.rdzv_backend, elastic.rdzv_host, elastic.rdzv_conf
    port = elastic.rdzv_port or port
    if backend != "c10d" and "." not in (host or ""):
        message = f"{backend} is replaced by c10d on worker 0: your namespace has no etcd service for it to use."
        source.warn(("spec", "elasticPolicy", "rdzvBackend"), message)
        backend, host = "c10d", None
    if host and host.split(".")[0].endswith("-worker-0"):
        host = None
    optional = {
        "PET_RDZV_ENDPOINT": host and f"{host}:{port}",
        "PET_RDZV_ID": elastic.rdzv_id,
        "PET_RDZV_CONF": ",".join(f"{option.key}={option.value}" for option in options) or None,
        "PET_MAX_RESTARTS": elastic.max_restarts,
        "PET_STANDALONE": "" if elastic.standalone else None,
    }
    constants = {"PET_RDZV_BACKEND": backend} | {name: str(it) for name, it in optional.items() if it is not None}
    return {} if host else {"PET_RDZV_ENDPOINT": f"{{{{worker-0.host}}}}:{port}"}, constants
