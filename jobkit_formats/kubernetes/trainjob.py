"""Reads Kubeflow's TrainJob, and lays it over its runtime."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.model import GPU, Json
from jobkit.model.quantities import container_requests
from jobkit_formats.documents import Location
from jobkit_formats.kubernetes import manifest, mpi, runtimes
from jobkit_formats.kubernetes.manifest import Manifest, RunPolicy
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Replicas, Section, Source, Text, one_of

NODE, LAUNCHER, PORT = "node", "launcher", "29500"
# Kubernetes merges the items of these lists by these keys, and replaces any other list.
MERGE_KEYS = {"volumeMounts": "mountPath", "ports": "containerPort"}
MERGE_KEYS |= dict.fromkeys(("containers", "initContainers", "volumes", "env", "imagePullSecrets"), "name")


class RuntimeReference(Section):
    remarks_only: ClassVar = ("kind", "apiGroup")

    name: str


class Trainer(Section):
    image: str | None = None
    command: list[Text] | None = None
    args: list[Text] | None = None
    env: list[dict[str, Any]] | None = None
    num_nodes: Replicas | None = None
    num_proc_per_node: Annotated[str, Field(pattern="^(auto|cpu|gpu|[1-9][0-9]{0,3})$")] | None = None
    resources_per_node: dict[str, Any] | None = None


class Spec(RunPolicy):
    remarks_only: ClassVar = ("labels", "annotations")
    ignored: ClassVar = {
        **RunPolicy.ignored,
        "initializer": "nothing is downloaded on the cluster. Send a model with --hf, and mount data with --volume",
    }

    runtime_ref: RuntimeReference
    trainer: Trainer = Field(default_factory=Trainer)
    pod_spec_overrides: list[dict[str, Any]] = Field(default_factory=list)
    pod_template_overrides: list[dict[str, Any]] = Field(default_factory=list)
    runtime_patches: list[dict[str, Any]] = Field(default_factory=list)


class TrainManifest(Manifest):
    kind: Annotated[str, one_of("TrainJob")]


def translate(source: Source, request: Request) -> NativeJob:
    head = manifest.read(source, TrainManifest)
    spec = source.parse(Spec, ("spec",))
    runtime = runtimes.find(source, spec.runtime_ref.name, request.folder)
    policy = runtime.parse(runtimes.Runtime).ml_policy
    roles: dict[str, Json] = {}
    for step in _listed(runtime.content, "template", "spec", "replicatedJobs"):
        name = str(_at(step, "name"))
        label = _at(step, "template", "metadata", "labels", runtimes.STEP_LABEL)
        if name not in (NODE, LAUNCHER) and label != "trainer" and (label or not policy.mpi):
            source.warn(
                ("spec", "runtimeRef"), f"the runtime's step {name[:60]} is not run. Put its results on a volume."
            )
            continue
        role = LAUNCHER if name == LAUNCHER else NODE
        template = _template(source, spec, name, _at(step, "template", "spec", "template"), role, policy.mpi)
        host = f"{head.metadata.host_name}-{role}-0-{{{{index}}}}"
        roles[role] = {"template": template, "aliases": head.metadata.names_of(host, head.metadata.host_name)}
        if name not in (NODE, LAUNCHER) and not label:  # Kubeflow resizes only the step that is named node.
            policy.num_nodes = spec.trainer.num_nodes = runtime.part((), step).parse(runtimes.Step).replicas
    if NODE not in roles or (policy.mpi and LAUNCHER not in roles):
        raise runtime.error(("template",), f"the runtime has no step {LAUNCHER if NODE in roles else NODE}. Add it.")
    nodes = request.flags.replicas or spec.trainer.num_nodes or policy.num_nodes
    main = roles[NODE]["template"]["spec"]["containers"][0]
    gpus = int(container_requests(main).get(GPU, 0)) if request.flags.gpus is None else request.flags.gpus
    roles[NODE]["replicas"], processes = nodes, spec.trainer.num_proc_per_node
    if policy.mpi:
        slots = int(processes) if processes and processes.isdecimal() else max(policy.mpi.num_proc_per_node, gpus)
        _for_mpi(roles, policy.mpi, slots)
    else:
        roles[NODE]["variables"] = manifest.unless_set(roles[NODE], _variables(policy, processes, gpus)) or None
    settings = manifest.job_settings(source, request, head, roles, spec)
    restarts = _at(runtime.content, "template", "spec", "failurePolicy", "maxRestarts")
    flags = request.flags.model_copy(update={"replicas": None})
    return assemble(source, settings | {"retries": restarts}, flags)


def _at(content: Any, *keys: str) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _listed(content: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := _at(content, *keys), list) else []


def _merged(base: Any, patch: Any, name: str = "") -> Any:
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _merged(base.get(key), value, key) for key, value in patch.items()}
    if isinstance(base, list) and isinstance(patch, list) and (key := MERGE_KEYS.get(name)):
        items = {str(_at(item, key)): item for item in base}
        return list((items | {str(_at(it, key)): _merged(items.get(str(_at(it, key))), it) for it in patch}).values())
    return base if patch is None else patch


def _overrides(spec: Spec, step: str) -> Iterator[Any]:
    """Yield the patches for a step's pod template, in each of the three spellings that they have had."""

    def is_for_it(override: Json) -> bool:
        return (
            step in (_at(job, "name") for job in _listed(override, "targetJobs")) or override.get("targetJob") == step
        )

    def without_targets(override: Json) -> Json:
        return {key: value for key, value in override.items() if not key.startswith("targetJob")}

    yield from ({"spec": without_targets(it)} for it in spec.pod_spec_overrides if is_for_it(it))
    yield from (without_targets(it) for it in spec.pod_template_overrides if is_for_it(it))
    for patch in spec.runtime_patches:
        for job in _listed(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs"):
            if _at(job, "name") == step:
                yield _at(job, "template", "spec", "template")


def _template(source: Source, spec: Spec, step: str, base: Any, role: str, policy: runtimes.Mpi | None) -> Json:
    trainer, merged = spec.trainer, deepcopy(base)
    for override in _overrides(spec, step):
        merged = _merged(merged, override)
    names = [_at(container, "name") for container in _listed(merged, "spec", "containers")]
    main: Json = {"name": NODE if NODE in names or not names else names[0], "image": trainer.image, "env": trainer.env}
    if not policy or role == LAUNCHER:
        main |= {"command": trainer.command, "args": trainer.args}
    if not policy or role == NODE or policy.run_launcher_as_node:
        main["resources"] = trainer.resources_per_node
    merged = _merged(merged, {"spec": {"containers": [{key: it for key, it in main.items() if it is not None}]}})
    mpi.drop_operators_volumes(merged["spec"])
    at: Location = ("spec", "trainer")
    part = source.part(at, merged)
    part.weighty_keys = source.weighty_keys
    template = manifest.template(part, (), str(main["name"]))
    template["spec"].pop("restartPolicy", None)
    return template


def _variables(policy: runtimes.Policy, processes: str | None, gpus: int) -> dict[str, str]:
    first, count, index = "{{node-0.host}}", "{{node.count}}", "{{index}}"
    if policy.jax is not None:
        return {"JAX_NUM_PROCESSES": count, "JAX_PROCESS_ID": index, "JAX_COORDINATOR_ADDRESS": f"{first}:{PORT}"}
    if policy.xgboost is not None:
        workers = f"{{{{node.count*{max(1, gpus)}}}}}"
        return {"DMLC_TRACKER_URI": first, "DMLC_TRACKER_PORT": PORT, "DMLC_TASK_ID": index, "DMLC_NUM_WORKER": workers}
    if policy.torch is None:
        return {}
    processes = processes or policy.torch.num_proc_per_node or "auto"
    # Without GPUs, torchrun's `auto` would count the host's cores, not the task's.
    each = "{{node.processes}}" if processes in ("auto", "cpu") and not gpus else processes
    meeting = {"PET_MASTER_ADDR": first, "PET_MASTER_PORT": PORT}
    return {"PET_NNODES": count, "PET_NODE_RANK": index, "PET_NPROC_PER_NODE": each} | meeting


def _for_mpi(roles: dict[str, Json], policy: runtimes.Mpi, slots: int) -> None:
    hosts = [LAUNCHER, NODE] if policy.run_launcher_as_node else [NODE]
    variables, files = mpi.launcher_settings(policy.mpi_implementation, hosts, slots)
    roles[NODE] |= {"replicas": max(1, roles[NODE]["replicas"] - policy.run_launcher_as_node), "awaited": False}
    roles[LAUNCHER] |= {"succeedWithFirst": True, "failWithFirst": True, "generatedFiles": files}
    roles[LAUNCHER]["env"] = manifest.unless_set(roles[LAUNCHER], variables)
    for name, role in roles.items():
        role |= {"remoteCommands": True, "ssh": True}
        mpi.without_sshd(role["template"]["spec"]["containers"][0], name == NODE)
