"""Describes notebooks, TensorBoard and model servers, each as an ordinary job."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import GPU, MODEL_PORT, SERVICE_LABEL, TOKENS, Json
from jobkit.model.array import Elements, values_of
from jobkit.model.images import TENSORFLOW, WORKBENCH
from jobkit.model.job import Job, check_name
from jobkit.model.spec import MAX_DISPLAY_NAME_LENGTH
from jobkit.model.submission import Submission
from jobkit.model.volume import HOME, OUTPUT, SUPERVISOR, as_tasks_see
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import assemble
from jobkit_formats.schema import Source
from jobkit_formats.uploads import find_requirements, to_submission

NOTEBOOK_PORT, TENSORBOARD_PORT = 8888, 6006
# A replica goes on answering for this long after it is told to stop, until the gateway has heard of that.
DRAIN_SECONDS = 5
# All the labels and folders are one word of a command.
MAX_CURVES, MAX_LABEL = 256, 120
WITH_SLURM = ("python", "-m", "jobkit_workbench.credentials")


def _service(kind: str, settings: Json, main: Json, flags: NativeJob, pod: Json | None = None) -> Submission:
    template = {"spec": {"containers": [{"name": "main", **main}], **(pod or {})}}
    settings = {"image": WORKBENCH, "code": "false", "conventions": [], "template": template} | settings
    if kind in TOKENS:
        settings["secrets"] = {TOKENS[kind]: secrets.token_urlsafe(32)}
    source = Source({})
    submission = to_submission(assemble(source, settings, flags), True, source.remarks)
    metadata = submission.resource["metadata"]
    metadata.update(name=check_name(flags.name or metadata["name"]), labels={SERVICE_LABEL: kind})
    return submission


def not_given(flags: NativeJob) -> set[str]:
    """Return the settings that a service which exists already is to keep."""
    sizes = {"cpu": flags.cpus, "memory": flags.memory, GPU: flags.gpus, "replicas": flags.replicas}
    others = {"image": flags.image, "vc": flags.given("vc"), "volumes": flags.volumes, "packages": flags.requirements}
    return {name for name, value in (sizes | others).items() if value is None}


def _requests(cpu: str, memory: str) -> Json:
    return {"resources": {"requests": {"cpu": cpu, "memory": memory}}}


def notebook(flags: NativeJob, folder: Path | None = None, slurm: bool = False) -> Submission:
    """Return a notebook with the packages of `folder`, unless the flags name others. The folder is not sent."""
    if folder and flags.requirements is None and (found := find_requirements(folder)):
        flags = flags.model_copy(update={"requirements": str(found)})
    role = {
        "ports": [NOTEBOOK_PORT],
        "restartPolicy": "OnFailure",
        "maxRestarts": 2,
        "env": {"HOME": as_tasks_see(HOME)},
    }
    command = [*(WITH_SLURM if slurm else ()), "python", "-m", "jobkit_workbench.notebook"]
    return _as_its_owner("notebook", {"name": "notebook", "command": command, "roles": {"lab": role}}, flags)


def _as_its_owner(kind: str, settings: Json, flags: NativeJob) -> Submission:
    main = _requests("1", "1Gi") | {"volumeMounts": [{"name": "credentials", "mountPath": "/var/run/jobkit"}]}
    own_token = {"name": "credentials", "secret": {"secretName": "jobkit-user"}}
    return _service(kind, settings, main, flags, {"volumes": [own_token]})


def shell(flags: NativeJob, folder: Path | None, slurm: bool = False) -> Submission:
    """Return a job that keeps a terminal, in the image and with the packages that a submit of `folder` would get."""
    settings: Json = {"command": [*SUPERVISOR, "shell"], "image": None, "code": str(folder or "false")}
    settings["roles"] = {"shell": {"env": {"HOME": as_tasks_see(HOME)}}}
    if slurm:  # Only the workbench's image has jobkit.
        return _as_its_owner(
            "shell", settings | {"command": [*WITH_SLURM, *settings["command"]], "image": WORKBENCH}, flags
        )
    return _service("shell", settings, _requests("1", "1Gi"), flags)


def _runs(shown: Job | Elements) -> list[tuple[str, str]]:
    """Return each folder of curves, with its label. An element is labelled by its values."""
    if isinstance(shown, Job) and not shown.spec.array:
        return [(shown.name, shown.folder)]
    chosen = Elements.of(shown) if isinstance(shown, Job) else shown
    if len(chosen.indexes) > MAX_CURVES:
        name = chosen.job.name
        raise InvalidJob(f"TensorBoard shows at most {MAX_CURVES} elements. Name some of them, as in {name}.0-99.")
    runs = []
    for index in sorted(chosen.indexes):
        values = (f"{name}={value}" for name, value in values_of(chosen.array, index).items())
        # These three marks divide TensorBoard's own list.
        label = " ".join([f"{chosen.job.name}.{index}", *values]).translate(str.maketrans(",:/", ";;|"))[:MAX_LABEL]
        runs += [(label, chosen.folder(index)), (f"{label}/{OUTPUT}", f"{chosen.job.folder}/{OUTPUT}/{index}")]
    return runs


def tensorboard(jobs: Sequence[Job | Elements], flags: NativeJob) -> Submission:
    command = [
        *("python", "-m", "tensorboard.main", "--host=127.0.0.1", f"--port={TENSORBOARD_PORT}"),
        # Each attempt writes a file of its own, and so may each rank.
        *("--load_fast=false", "--reload_multifile=true", "--reload_multifile_inactive_secs=-1"),
        "--logdir_spec=" + ",".join(f"{label}:{as_tasks_see(folder)}" for job in jobs for label, folder in _runs(job)),
    ]
    name = ("tb-" + "-".join(job.name for job in jobs))[:MAX_DISPLAY_NAME_LENGTH]
    settings = {"name": name, "command": command, "grace": 1, "roles": {"board": {"ports": [TENSORBOARD_PORT]}}}
    return _service("tensorboard", settings, _requests("250m", "512Mi"), flags)


def model_server(model: str, flags: NativeJob, tensorflow: bool = False, public: bool = False) -> Submission:
    """Return a job that serves a model. `model` is a path as tasks see it."""
    role = {"ports": [MODEL_PORT], "gang": False, "restartPolicy": "Always"}
    settings: Json = {"command": ["python", "-m", "jobkit_workbench.serve"], "roles": {"server": role}}
    ready: Json = {"httpGet": {"path": "/v2/health/ready", "port": MODEL_PORT}, "periodSeconds": 1}
    main = _requests("500m", "1Gi") | {
        "readinessProbe": ready | {"timeoutSeconds": 5, "failureThreshold": 5},
        "lifecycle": {"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}},
    }
    submission = _service("model", settings | ({"image": TENSORFLOW} if tensorflow else {}), main, flags)
    submission.resource["spec"]["serving"] = {"model": model, "public": public, "replicas": flags.replicas or 1}
    return submission
