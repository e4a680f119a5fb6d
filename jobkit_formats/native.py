"""The schema of job.yaml and of the flags, which are the same settings. Every other format is translated into it.

Settings that go straight into the job's spec are declared in jobkit/model/spec.py, and generated from there. The
docstrings of the fields here are the text of docs/reference/job-file.md, and their links start in that folder.
"""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobkit.errors import InvalidJob
from jobkit.model.images import Reference
from jobkit.model.job import to_name
from jobkit.model.spec import MAX_DISPLAY_NAME_LENGTH, MAX_ROLE_NAME_LENGTH, MAX_ROLES, JobSpec, RoleSpec, VariableSpec
from jobkit_formats import arrays, shell, units
from jobkit_formats.generated import Settings, item_limits, limits
from jobkit_formats.mounts import Mount
from jobkit_formats.schema import Count, Listed, Port, Replicas, Section, Text

DEFAULT_ROLE = "worker"
# A pinned cell has a SKU of its own, so giving either of these replaces both.
HARDWARE = ("sku", "pinned_cell")
SECRET = re.compile(r"\{\{ *secret +([\w.-]+) *\}\}")


def _command(value: object) -> object:
    if value in ("", []):
        raise ValueError("it is empty")
    return shell.from_text(value) if isinstance(value, str) else value


def _image(value: str) -> str:
    """Capitals pass here: examples have YOUR_IMAGE, and only a real submission needs better."""
    try:
        Reference.parse(value.lower())
    except InvalidJob:
        raise ValueError(f"{value[:100]!r} is not an image name. Write [HOST/]REPOSITORY[:TAG]") from None
    return value


def _model(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?(@\w[\w./-]{0,200})?", value, re.ASCII):
        raise ValueError(f"{value[:100]!r} is not a model's name. Write OWNER/NAME, or OWNER/NAME@REVISION")
    return value


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]{0,252}", name, re.ASCII) or name.startswith("JOBKIT_"):
        raise ValueError(f"{name[:60]!r} cannot be a variable's name. Use letters, digits and _, not starting JOBKIT_")
    return name


def inner_path(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{name!r} is not a place inside the working directory")
    return str(path)


Image = Annotated[str, AfterValidator(_image)]
Cpus = Annotated[str, BeforeValidator(units.cpus)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_DISPLAY_NAME_LENGTH)]
Folder = Annotated[str, Field(pattern=r"^(/|\{\{)", max_length=item_limits(RoleSpec, "checkpoint_dirs").max_length)]
PublicKey = Annotated[str, Field(pattern="^[ -~]", max_length=item_limits(RoleSpec, "ssh_keys").max_length)]
NameWithPlaceholders = Annotated[
    str, Field(min_length=1, max_length=item_limits(RoleSpec, "aliases").max_length, pattern="^[A-Za-z0-9_{}.+* -]+$")
]
GeneratedPath = Annotated[str, Field(pattern=r"^(/[\w.-]+){3,}$", max_length=255)]
VariableName = Annotated[str, AfterValidator(variable_name)]
Paths = dict[Annotated[str, AfterValidator(inner_path)], str]


class Variable(Section):
    value: Annotated[str, Field(max_length=limits(VariableSpec, "value").max_length)]
    """The text, with placeholders."""
    for_each: str | None = None
    """A role. One variable is made for each of its tasks, so the name needs a placeholder too."""
    only_index: Count | None = None
    """Only the task with this index gets the variable."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, content: object) -> object:
        return {"value": content} if isinstance(content, str) else content


# `moved` only orders the settings, for `jobkit convert` and the reference. A new setting needs no entry.
class Role(Settings, spec=RoleSpec, after="shm", moved={"min_succeeded": "awaited", "ssh": "ports"}):
    image: Image | None = None
    """`[HOST/]REPOSITORY[:TAG]`. [default: the folder's Dockerfile, or the cluster's image]"""
    command: Annotated[list[str], BeforeValidator(_command)] | None = None
    """A list is run as it is. Text [runs in bash](../jobs.md#commands-and-variables), and fails at its first failing
    line. [default: the image's]"""
    replicas: Replicas | None = None
    """How many tasks. A job has at most 4,096. [default: 1]"""
    min_replicas: Replicas | None = None
    """Each attempt runs as many tasks as fit, from this up to `replicas`."""
    gpus: Count | None = None
    """For each task. [default: 0]"""
    cpus: Cpus | None = None
    """For each task, such as 4 or 0.5. A number that you name is also a limit. See [Sizes](../jobs.md#sizes).
    [default: its GPUs' share of the node, or 1]"""
    memory: Annotated[str, BeforeValidator(units.memory)] | None = None
    """For each task, such as `16Gi`. [default: its GPUs' share of the node, or `1Gi` with no limit]"""
    shm: Annotated[str, BeforeValidator(units.shared_memory)] | None = None
    """The size of `/dev/shm`. [default: the task's memory limit, or the host's memory]"""
    min_succeeded: Replicas | None = None
    """The job succeeds as soon as this many of the role's tasks have."""
    volumes: Annotated[list[Annotated[str, AfterValidator(lambda it: Mount.parse(it) and it)]], Listed] | None = None
    """`NAME` for a [shared data volume](../users.md#shared-data-volumes), or `:FOLDER` of your own; then `:/PATH` (by
    default `/mnt/NAME`) and `:ro`."""
    checkpoint_dirs: Annotated[list[Folder], Listed] | None = None
    """Other folders that the program saves in, with placeholders. They are created, and a halt looks there too."""
    ports: Annotated[list[Port], Listed] | None = None
    """Ports to declare, which `jobkit open` can then reach."""
    ssh_keys: Annotated[list[PublicKey], Listed, Field(max_length=limits(RoleSpec, "ssh_keys").max_length)] | None = (
        None
    )
    """Up to 16 public keys of your own, which `ssh` lets in too."""
    aliases: Annotated[list[NameWithPlaceholders], Listed] | None = None
    """Other host names for each task, with placeholders. They go in `/etc/hosts`, which takes an image that runs as
    root."""
    env: dict[VariableName, Text] | None = None
    """Variable → value, in which [`$NAME` is filled in](../jobs.md#commands-and-variables). A name cannot start with
    `JOBKIT_`."""
    variables: dict[NameWithPlaceholders, Variable] | None = None
    """As `env`, with [placeholders](../jobs.md#placeholders). Each is text, or has [these settings](#a-variable)."""
    generated_files: Annotated[dict[GeneratedPath, str], Field(max_length=64)] | None = None
    """Path → text with [placeholders](../jobs.md#placeholders), such as a host file. Its folder is made anew, and has
    nothing else."""
    template: dict[str, Any] | None = None
    """A [pod template](#a-pod-template), for sidecars, node selectors and the like. The settings above are laid over
    its first container, and only a task with GPUs has default sizes."""


class NativeJob(
    Role,
    spec=JobSpec,
    after="default_volumes",
    moved={"autosave": "hf", "conventions": "default_volumes", "suspend": "after"},
):
    """A role's settings may stand at the top, as defaults for every role."""

    name: Name | None = None
    """A name that is taken gets a number. `--name` is exact. [default: the folder's]"""
    code: str | None = None
    """The folder or archive to send, relative to the file, or `false`. [default: `.`]"""
    build: bool | None = None
    """False leaves a Dockerfile in the folder alone. [default: true]"""
    requirements: str | None = None
    """The file that lists the job's [Python packages](../packages.md), or `false` to install none. [default: the
    folder's]"""
    hf: Annotated[list[Annotated[str, AfterValidator(_model)]], Listed, Field(max_length=64)] | None = None
    """[Hugging Face models](../packages.md) that the job loads by name, each as `NAME` or `NAME@REVISION`."""
    files: Paths | None = None
    """Name in the working directory → local file."""
    archives: Paths | None = None
    """As `files`. An archive is unpacked once for all your jobs, into `:archives`. The flag is `--archive
    NAME=FILE`."""
    secrets: dict[VariableName, str | None] | None = Field(None, repr=False)
    """Variable → value, or nothing to take it from your shell. See [Secrets](../jobs.md#secrets)."""
    registry_logins: dict[str, VariableName] | None = None
    """Registry → the name of a secret that holds `USER:PASSWORD`."""
    default_volumes: bool | None = None
    """Mounts your default shared data volumes. [default: false]"""
    array: str | None = None
    """Runs the job once for each of these indexes, as in `0-99`. `0-99%8` runs eight at a time. See
    [Arrays and sweeps](../arrays.md)."""
    sweep: Annotated[arrays.Sweep, BeforeValidator(arrays.read_sweep)] | None = None
    """Runs the job once for each point of a grid, as in `{lr: [0.1, 0.01], bs: [8, 16]}`, or of a list of points."""
    at_once: Annotated[Count, Field(ge=1)] | None = None
    """The most elements of an array or a sweep that run at a time. [default: as many as fit]"""
    metric: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """A value that the elements print or write for TensorBoard. `jobkit status` shows each one's last."""
    roles: Annotated[dict[str, Role | None], Field(max_length=MAX_ROLES)] | None = None
    """Role name → [its settings](#a-role), for up to 32 roles. [default: one `worker`]"""

    def secret_variables(self) -> list[str]:
        return [name for name in self.secrets or {} if name not in (self.registry_logins or {}).values()]

    def each_role(self) -> dict[str, Role]:
        """Return the roles by the names that the cluster uses, with the job's defaults filled in."""
        given = self.roles or {DEFAULT_ROLE: None}
        roles = {role_name(name): over(over(Role(), self), role or Role()) for name, role in given.items()}
        if len(roles) < len(given):
            raise InvalidJob(f"The roles {', '.join(given)} must have names that differ in their letters or digits.")
        return roles


AnyRole = TypeVar("AnyRole", bound=Role)


def role_name(spelt: str) -> str:
    return to_name(spelt, MAX_ROLE_NAME_LENGTH)


def addresses(role: str, port: int | str, key: str = "") -> str:
    """Return a role's entry in TF_CONFIG's cluster, with placeholders."""
    return f'"{key or role}":[{{{{each {role}}}}}"{{{{host}}}}:{port}"{{{{end}}}}]'


def over(base: AnyRole, top: Role) -> AnyRole:
    """Return `base` with the role settings of `top` laid over it. Variables and volumes are merged."""
    given = {name: value for name in Role.model_fields if (value := getattr(top, name)) is not None}
    for name in given.keys() & {"env", "variables"}:
        given[name] = {**(getattr(base, name) or {}), **given[name]}
    if top.volumes:
        given["volumes"] = list({Mount.parse(it).path: it for it in (*(base.volumes or []), *top.volumes)}.values())
    if given.keys() & HARDWARE:
        given = dict.fromkeys(HARDWARE) | given
    return base.model_copy(update=given)
