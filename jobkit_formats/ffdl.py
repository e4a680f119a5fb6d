"""Reads FfDL's manifest.yml. Its object stores become folders on the user's volume."""

import shlex
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from jobkit.model import Json
from jobkit.model.volume import CODE, LOGS, OUTPUT
from jobkit_formats import native, units
from jobkit_formats.native import Cpus, Name, NativeJob, Variable
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Count, Replicas, Section, Source, one_of
from jobkit_formats.uploads import note_missing_scripts

ROLE = "learner"
BUCKETS = "buckets"
REPOSITORIES = {
    "tensorflow": "tensorflow/tensorflow",
    "pytorch": "pytorch/pytorch",
    "caffe": "bvlc/caffe",
    "caffe2": "caffe2ai/caffe2",
    "horovod": "uber/horovod",
    "h2o3": "opsh2oai/h2o3-ffdl",
    "pytorchmpi": "tomcli/pytorch",
}
LAUNCHED_BY_MPI = ("horovod", "pytorchmpi")
# FfDL counts in MB, and gives Kubernetes that number of MiB.
MEBIBYTES = {"M": 1, "Mi": 1, "G": 1000, "Gi": 1024, "T": 1000**2, "Ti": 1024**2}
VARIABLES = {
    "MODEL_DIR": "{{folder}}/" + CODE,
    "JOB_STATE_DIR": "{{folder}}",
    "LOG_DIR": "{{folder}}/" + LOGS,
    "TRAINING_ID": "{{id}}",
    "LEARNER_ID": "{{index + 1}}",
    "NUM_LEARNERS": "{{learner.count}}",
    "LEARNER_NAME_PREFIX": "{{job}}",
    "DOWNWARD_API_POD_NAME": "{{job}}-{{index}}",
    "DOWNWARD_API_POD_NAMESPACE": "{{namespace}}",
}
PREPARE = """\
export PYTHONPATH="$MODEL_DIR:$PYTHONPATH"
mkdir -p "$RESULT_DIR/learner-$LEARNER_ID"
ln -sf "$LOG_DIR/$JOBKIT_ATTEMPT/learner-$JOBKIT_INDEX.log" "$RESULT_DIR/learner-$LEARNER_ID/training-log.txt"
"""
MPIRUN = """\
[ "$LEARNER_ID" = 1 ] || exec sleep infinity
exec mpirun --allow-run-as-root -np $((NUM_LEARNERS * {slots})) -H "$LEARNER_HOSTS" -bind-to none -map-by slot \\
  -x PYTHONPATH bash -c {command}
"""


def _bucket(name: str) -> str:
    if ":" in name or "{{" in name:
        raise ValueError(f"{name[:60]!r} is not a bucket's name")
    return native.inner_path(name)


class Part(Section):
    model_config = ConfigDict(alias_generator=None)
    open_ended: ClassVar = True


class Bucket(Part):
    container: Annotated[str, Field(max_length=255), AfterValidator(_bucket)]


class Store(Part):
    remarks_only: ClassVar = ("id", "type")
    ignored: ClassVar = {"connection": "the buckets are folders on your volume, and no other store is contacted"}

    training_data: Bucket | None = None
    training_results: Bucket | None = None


class Framework(Part):
    name: Annotated[str, one_of(*REPOSITORIES, "custom")]
    version: str
    image_tag: str | None = None
    command: Annotated[str, Field(pattern=r"\S")]


class Manifest(Part):
    remarks_only: ClassVar = ("description", "version")
    ignored: ClassVar = {
        "storage": "tasks have their host's disk and your volume",
        "gpu_type": "choose the kind of GPU with --sku",
        "evaluation_metrics": "no metrics are collected, but what the program writes in $LOG_DIR is kept",
    }

    name: Name
    learners: Replicas = 1
    gpus: Count = 0
    cpus: Cpus = "5"
    memory: Annotated[str, BeforeValidator(lambda text: units.mebibytes(text, MEBIBYTES))] = "512Mi"
    framework: Framework
    data_stores: list[Store] = Field(default_factory=list)


def translate(source: Source, request: Request) -> NativeJob:
    manifest = source.parse(Manifest)
    framework, code = manifest.framework, (request.code or request.folder).absolute()
    tag = framework.image_tag or framework.version
    image = framework.version if framework.name == "custom" else f"{REPOSITORIES[framework.name]}:{tag}"
    if framework.name == "custom" and framework.image_tag:
        source.ignore(("framework", "image_tag"), "a custom framework's version is the whole name of its image")
    command = framework.command.replace("\n", " ").strip()
    learner = {
        "image": request.flags.image or image,
        "replicas": manifest.learners,
        "gpus": manifest.gpus,
        "cpus": manifest.cpus,
        "memory": manifest.memory,
        "command": ["bash", "-c", PREPARE + command],
        "aliases": ["{{job}}-{{index}}.{{job}}", "{{job}}-{{index}}"],
        **_stores(source, manifest.data_stores),
    }
    settings = {"name": manifest.name, "code": str(code), "conventions": [], "roles": {ROLE: learner}}
    job = assemble(source, settings, request.flags)
    role = (job.roles or {})[ROLE]
    assert role and role.variables
    role.env = {"GPU_COUNT": f"{role.gpus or 0:f}", "TRAINING_COMMAND": command} | (role.env or {})
    if framework.name in LAUNCHED_BY_MPI and not request.flags.command:
        slots = max(1, role.gpus or 0)
        role.command = ["bash", "-c", PREPARE + MPIRUN.format(slots=slots, command=shlex.quote(command))]
        role.variables["LEARNER_HOSTS"] = Variable(value="{{each learner}}learner-{{index}}:" + str(slots) + "{{end}}")
        role.set(ssh=True, remote_commands=True, succeed_with_first=True)
    if not request.flags.command:
        note_missing_scripts(command, code, source.remarks)
    return job


def _stores(source: Source, stores: list[Store]) -> Json:
    if len(stores) > 1:
        source.warn(("data_stores", 1), "only the first data store is used, as in FfDL.")
    data, results = (stores[0].training_data, stores[0].training_results) if stores else (None, None)
    variables, volumes, notes = dict(VARIABLES), [], source.remarks.notes
    if data:
        folder, variables["DATA_DIR"] = f":{BUCKETS}/{data.container}", f"/mnt/data/{data.container}"
        volumes.append(f"{folder}:{variables['DATA_DIR']}")
        notes.append(f"DATA_DIR is {folder} on your volume. Fill it with `jobkit cp FILE {shlex.quote(folder + '/')}`.")
    if results:
        folder, bucket = f":{BUCKETS}/{results.container}", f"/mnt/results/{results.container}"
        volumes.append(f"{folder}:{bucket}")
        notes.append(f"RESULT_DIR is a folder named for the job in {folder}. See `jobkit ls {shlex.quote(folder)}`.")
    else:
        bucket = "{{folder}}/" + OUTPUT
        notes.append(
            "There is no results bucket, so RESULT_DIR is in the job's own folder. See `jobkit ls JOB:output`."
        )
    saved = {"RESULT_DIR": bucket + "/{{id}}", "CHECKPOINT_DIR": f"{bucket}/_wml_checkpoints"}
    variables |= {"RESULT_BUCKET_DIR": bucket, **saved}
    return {"variables": variables, "volumes": volumes or None, "checkpointDirs": list(saved.values())}
