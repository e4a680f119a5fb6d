"""Reads Kubeflow's MPIJob, of v2beta1 and of v1."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.model import GPU, Json
from jobkit.model.quantities import container_requests
from jobkit.text import suggestion
from jobkit_formats.documents import value_at
from jobkit_formats.kubernetes import manifest, mpi
from jobkit_formats.kubernetes.manifest import Manifest, ReplicaSpec, RunPolicy
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Replicas, Source, one_of

ROLES = ("Launcher", "Worker")


class Spec(RunPolicy):
    remarks_only: ClassVar = ("sshAuthMountPath", "launcherCreationPolicy")

    mpi_replica_specs: dict[str, ReplicaSpec]
    run_policy: RunPolicy = Field(default_factory=RunPolicy)
    slots_per_worker: Replicas = 1
    mpi_implementation: Annotated[str, one_of("OpenMPI", "Intel", "MPICH")] = "OpenMPI"
    run_launcher_as_worker: bool = False
    main_container: str = ""


class MpiManifest(Manifest):
    api_version: Annotated[str, Field(pattern=r"^kubeflow\.org/(v1|v1alpha2|v2beta1)$")]
    kind: Annotated[str, one_of("MPIJob")]


def translate(source: Source, request: Request) -> NativeJob:
    head = manifest.read(source, MpiManifest)
    spec, is_v1 = source.parse(Spec, ("spec",)), "v2" not in head.api_version
    policy, roles = manifest.run_policy(source, spec, spec.run_policy), dict[str, Json]()
    for spelt, replica in spec.mpi_replica_specs.items():
        at, name = ("spec", "mpiReplicaSpecs", spelt), spelt.strip().lower()
        if name not in map(str.lower, ROLES) or name in roles:
            raise source.error(at, f"{spelt[:60]!r} is not a role. {suggestion(spelt, ROLES, 'roles')}")
        if name == "launcher" and replica.replicas not in (None, 1):
            raise source.error((*at, "replicas"), "there must be one Launcher. Make the others Workers.")
        if replica.replicas != 0:
            roles[name] = _role(source, at, replica, spec, head)
            if name == "launcher" and (replica.restart_policy or not is_v1) not in (False, "Never"):
                policy.backoff_limit = manifest.RETRIES if policy.backoff_limit is None else policy.backoff_limit
    if "launcher" not in roles:
        raise source.error(("spec", "mpiReplicaSpecs"), "the job has no Launcher. Add the role that runs mpirun.")
    launcher = roles["launcher"]
    has_gpus = container_requests(launcher["template"]["spec"]["containers"][0]).get(GPU)
    is_a_host = spec.run_launcher_as_worker or (is_v1 and has_gpus) or "worker" not in roles
    hosts = [name for name in ("launcher", "worker") if name in roles and (is_a_host or name == "worker")]
    variables, files = mpi.launcher_settings(spec.mpi_implementation, hosts, spec.slots_per_worker)
    launcher |= {"succeedWithFirst": True, "failWithFirst": True, "generatedFiles": files}
    launcher["env"] |= manifest.unless_set(launcher, variables)
    settings = manifest.job_settings(source, request, head, dict(sorted(roles.items())), policy)
    return assemble(source, settings | {"retries": policy.backoff_limit}, request.flags)


def _role(source: Source, at: tuple[str, ...], replica: ReplicaSpec, spec: Spec, head: Manifest) -> Json:
    name, given = at[-1].strip().lower(), value_at(source.content, (*at, "template"))
    if mpi.drop_operators_volumes(given.get("spec")):
        source.remarks.notes.append(
            f"An init container of the {name} is left out: it starts once all the workers have."
        )
    template: dict[str, Any] = manifest.template(source, (*at, "template"), spec.main_container)
    template["spec"].pop("restartPolicy", None)
    mpi.without_sshd(template["spec"]["containers"][0], name == "worker")
    host = head.metadata.host_name + ("-worker-{{index}}" if name == "worker" else "-launcher")
    return {
        "replicas": replica.replicas or 1,
        "awaited": None if name == "launcher" else False,
        "remoteCommands": True,
        # Launch scripts and DeepSpeed call ssh by name.
        "ssh": True,
        "aliases": head.metadata.names_of(host, head.metadata.host_name),
        "env": {"K_MPI_JOB_ROLE": name},
        "template": template,
    }
