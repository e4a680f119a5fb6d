"""Finds the runtime that a TrainJob names: in its file, beside it, or among Kubeflow's own."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.text import suggestion
from jobkit_formats import documents
from jobkit_formats.schema import Replicas, Section, Source, one_of

KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")
STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
MAX_FILES = 200


class Torch(Section):
    ignored: ClassVar = {"elasticPolicy": "the job keeps its size"}

    num_proc_per_node: str | None = None


class Mpi(Section):
    remarks_only: ClassVar = ("sshAuthMountPath",)

    num_proc_per_node: Replicas = 1
    mpi_implementation: Annotated[str, one_of("OpenMPI", "Intel", "MPICH")] = "OpenMPI"
    run_launcher_as_node: bool = False


class Policy(Section):
    refused: ClassVar = {"flux": "write the job for MPI"}

    num_nodes: Replicas = 1
    torch: Torch | None = None
    mpi: Mpi | None = None
    jax: dict[str, Any] | None = None
    xgboost: dict[str, Any] | None = None


class Step(Section):
    remarks_only: ClassVar = ("name", "template", "dependsOn", "groupName")

    replicas: Replicas = 1


class Runtime(Section):
    remarks_only: ClassVar = ("podGroupPolicy",)

    ml_policy: Policy = Field(default_factory=Policy)
    template: dict[str, Any]


def _step(name: str, main: Json, is_trainer: bool, pod: Json | None = None) -> Json:
    labels = {STEP_LABEL: "trainer"} if is_trainer else {}
    template = {"spec": {"containers": [{"name": "node", **main}], **(pod or {})}}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": template}}}


def _stock(policy: Json, image: str | None = None) -> Json:
    main: Json = {"image": image} if image else {}
    steps = [_step("node", main, True)]
    if "mpi" in policy:
        main["securityContext"] = {"runAsUser": "1000"}
        steps = [_step("launcher", main, True), _step("node", main, False)]
    return {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": steps}}}


_IMAGES = "ghcr.io/kubeflow/trainer"
# The cluster's own image is PyTorch's, as that of Kubeflow's runtime is.
STOCK = {
    "torch-distributed": _stock({"torch": {}}),
    "deepspeed-distributed": _stock({"mpi": {"runLauncherAsNode": True}}, f"{_IMAGES}/deepspeed-runtime"),
    "mlx-distributed": _stock({"mpi": {"runLauncherAsNode": True}}, f"{_IMAGES}/mlx-runtime"),
    "jax-distributed": _stock({"jax": {}}, "nvcr.io/nvidia/jax:25.10-py3"),
    "xgboost-distributed": _stock({"xgboost": {}}, f"{_IMAGES}/xgboost-runtime"),
}


def _is_named(content: Any, name: str) -> bool:
    match content:
        case {"kind": str(kind), "metadata": {"name": str(given)}, "spec": dict()}:
            return kind in KINDS and given == name
    return False


def find(source: Source, name: str, folder: Path) -> Source:
    """Return a source for the runtime's spec."""
    for other in source.companions:
        if _is_named(other.content, name):
            other.is_used, found = True, other.part(("spec",), other.content["spec"])
            break
    else:
        found = _beside(source, name, folder)
    found.remarks, found.weighty_keys = source.remarks, source.weighty_keys
    return found


def _beside(source: Source, name: str, folder: Path) -> Source:
    files = sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml") and os.path.isfile(path))
    for path in files[:MAX_FILES]:
        with suppress(InvalidJob):  # Another file's mistakes are not this job's.
            for document in documents.read_all(path) if KINDS[1] in documents.read_text(path) else ():
                if _is_named(document.content, name):
                    source.remarks.notes.append(f"The runtime {name} is read from {path}.")
                    return Source(document.content, document.problem).part(("spec",), document.content["spec"])
    if name not in STOCK:
        advice = f"Save it beside this file, as `kubectl get clustertrainingruntime {name} -o yaml` prints it."
        raise source.error(
            ("spec", "runtimeRef", "name"),
            f"the runtime {name[:60]!r} is not built in. {advice} {suggestion(name, STOCK, 'runtimes')}",
        )
    return source.part(("spec", "runtimeRef"), STOCK[name])
