"""Turns a project folder or a job file, with the user's flags, into a TrainingJob. Needs no cluster.

Each format is a module whose `translate` gives job.yaml's settings. It is imported only when a file needs it.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from jobkit.errors import InvalidJob

if TYPE_CHECKING:
    from jobkit.model.job import Job
    from jobkit.model.submission import Remarks, Submission
    from jobkit_formats.documents import Location
    from jobkit_formats.finding import Found
    from jobkit_formats.native import NativeJob, Request

AnyPath = str | os.PathLike[str]


class TonyFlags(TypedDict, total=False):
    """The flags of TonY's submitter."""

    conf_file: str | None
    conf: list[str] | None
    src_dir: str | None
    executes: str | None
    task_params: str | None
    python_venv: str | None
    python_binary_path: str | None
    shell_env: list[str] | None
    container_env: list[str] | None
    sidecar_tensorboard_log_dir: str | None
    hdfs_classpath: str | None


class AdaptDLFlags(TypedDict, total=False):
    checkpoint_storage_class: str | None
    checkpoint_storage_size: str | None


class Overrides(TonyFlags, AdaptDLFlags, total=False):
    """What `jobkit submit` takes as flags. These win over the job file, and None means not given."""

    code: AnyPath | None
    """A folder or an archive to send, in place of the format's choice."""
    ship_code: bool | None
    name: str | None
    command: list[str] | str | None
    image: str | None
    replicas: int | None
    gpus: int | None
    cpus: float | str | None
    memory: str | None
    env: dict[str, str] | None
    vc: str | None
    priority: int | None
    preempt: bool | None
    lazy_preemption: bool | None
    sku: str | None
    pinned_cell: str | None
    volumes: list[str] | None
    archives: dict[str, str] | None
    requirements: str | None
    """A file that lists Python packages, or "false" to install none."""
    hf: list[str] | None
    autosave: int | str | None
    ttl: int | str | None
    after: list[str] | None
    grace: int | str | None
    retries: int | None
    time_limit: int | str | None


def load(path: AnyPath | None = None, **overrides: Unpack[Overrides]) -> "Submission":
    """The result's `remarks` say what is not honoured, and what is missing."""
    from jobkit_formats.finding import ADAPTDL, PIPELINE
    from jobkit_formats.uploads import to_submission

    found, request = _find(path, overrides)
    if found.format == PIPELINE:
        from jobkit_formats import pipeline

        return _checked(pipeline.load(found.source, request))
    job = _translate(found, request)
    submission = to_submission(job, overrides.get("name") is not None, found.source.remarks)
    if found.format == ADAPTDL:
        from jobkit_formats.adaptdl import as_elastic

        return as_elastic(submission, found.source, request)
    return _checked(submission)


def changed(job: "Job", **overrides: Unpack[Overrides]) -> "Submission":
    """The job with these changes, for `Client.resume`."""
    from jobkit_formats import amend

    return amend.changed(job, *_flags_and_code(overrides))


def like(job: "Job", **overrides: Unpack[Overrides]) -> "Submission":
    """A new job like this one, for `Client.submit_copy`. It starts with no checkpoints."""
    from jobkit_formats import amend

    return amend.like(job, *_flags_and_code(overrides))


def _flags_and_code(overrides: Overrides) -> tuple["NativeJob", Path | None]:
    given = {key: value for key, value in overrides.items() if value is not None and key != "code"}
    for key in given.keys() & {*TonyFlags.__annotations__, *AdaptDLFlags.__annotations__, "ship_code"}:
        raise InvalidJob(f"--{key.removeprefix('ship_')} is for a job file or a folder, not for a stored job.")
    code = overrides.get("code")
    return parse_flags(given), Path(code) if code else None


def _checked(submission: "Submission") -> "Submission":
    from jobkit.model.job import Job
    from jobkit_formats import launchers

    for each in submission.steps or [submission]:
        launchers.check(job := Job(each.resource), each.code or each.build, submission.remarks)
        each.resource.update(job.resource)
    return submission


def convert(path: AnyPath | None = None, **overrides: Unpack[Overrides]) -> tuple[str, "Remarks"]:
    """The job.yaml that gives the same job."""
    from jobkit_formats import secret_variables
    from jobkit_formats.finding import ADAPTDL, PIPELINE
    from jobkit_formats.native import as_yaml
    from jobkit_formats.uploads import to_submission

    found, request = _find(path, overrides)
    if what := {ADAPTDL: "An AdaptDLJob", PIPELINE: "A pipeline"}.get(found.format):
        raise InvalidJob(f"{what} cannot be written as a job.yaml. See it with `submit --dry-run`.")
    job, remarks = _translate(found, request), found.source.remarks
    to_submission(job, False, remarks)
    secret_variables.declare(job)
    if job.secrets:
        remarks.notes.append(f"Secrets are left out. To submit, set {', '.join(job.secrets)} in your shell.")
    return as_yaml(job), remarks


def parse_flags(given: Mapping[str, object]) -> "NativeJob":
    """Those of `Overrides` that job.yaml has too."""
    from pydantic.alias_generators import to_camel

    from jobkit.model.job import check_name
    from jobkit_formats.native import NativeJob, requirements_file
    from jobkit_formats.schema import Source

    flags = Source({to_camel(key): value for key, value in given.items()}, _in_flag).parse(NativeJob)
    if flags.name is not None:
        check_name(flags.name)
    flags.requirements = requirements_file(flags.requirements, Path())
    return flags


def _find(path: AnyPath | None, overrides: Overrides) -> tuple["Found", "Request"]:
    from jobkit_formats import finding, native

    given = {key: value for key, value in overrides.items() if value is not None}
    tony = {key: given.pop(key) for key in TonyFlags.__annotations__ if key in given}
    storage = {key: given.pop(key) for key in AdaptDLFlags.__annotations__ if key in given}
    code, ship_code = overrides.get("code"), overrides.get("ship_code")
    given.pop("ship_code", None)
    given.pop("code", None)
    flags = parse_flags(given)
    found = finding.find(Path(path or "."), flags, tony)
    if storage and found.format != finding.ADAPTDL:
        raise InvalidJob(f"--{min(storage).replace('_', '-')} is for an AdaptDLJob. Other jobs save to your volume.")
    # A TonY launch script names its code with --src_dir, and may be run from any folder.
    project = None if tony and path is None else found.code
    named_code = Path(code) if code else project or (found.folder if ship_code else None)
    return found, native.Request(flags, found.folder, named_code, tony | storage, ship_code, bool(code))


def _translate(found: "Found", request: "Request") -> "NativeJob":
    from importlib import import_module

    from jobkit.model.job import to_name
    from jobkit_formats.finding import NATIVE
    from jobkit_formats.shell import escaped
    from jobkit_formats.uploads import apply_code_flags

    job: NativeJob = import_module(f"jobkit_formats.{found.format}").translate(found.source, request)
    job.name = job.name or to_name(found.folder.resolve().name)
    if found.format != NATIVE:  # its image has its packages, and its variables are as its own system has them
        job.requirements = job.requirements or "false"
        for role in filter(None, (job, *(job.roles or {}).values())):
            role.env = role.env and {name: escaped(value) for name, value in role.env.items()}
    apply_code_flags(job, request, found.source)
    return job


def _in_flag(location: "Location", message: str) -> str:
    from pydantic.alias_generators import to_snake

    field = str(location[0])
    flag = field[:-1] if field in ("volumes", "archives") else to_snake(field).replace("_", "-")
    return f"--{flag}:{message.partition(':')[2]}" if ":" in message else message
