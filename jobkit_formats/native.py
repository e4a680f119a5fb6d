"""job.yaml, and the command-line flags, which are the same settings. Every other format is translated into these.

The fields' docstrings are the text of docs/reference/job-file.md, and their links start there.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.images import Reference
from jobkit.model.job import to_name
from jobkit.model.volume import VOLUME
from jobkit_formats import shell, units
from jobkit_formats.documents import Location
from jobkit_formats.schema import Count, Listed, Port, Replicas, Section, Source, Text, one_of, suggestion

MAX_ROLES, MAX_ROLE_NAME_LENGTH = 32, 40
TEN_YEARS = 315_360_000
DEFAULT_ROLE = "worker"
SECRET = re.compile(r"\{\{ *secret +([\w.-]+) *\}\}")
_VOLUME = re.compile(
    r"(?:(?P<claim>[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)|:(?P<folder>[^:/][^:]*))(?::(?P<path>/[^:]+))?(?P<read_only>:ro)?"
)


@dataclass(frozen=True)
class Mount:
    """Of a shared data volume's claim, or of a folder on the user's own volume."""

    claim: str | None
    folder: str | None
    path: str
    read_only: bool

    @classmethod
    def parse(cls, text: str) -> "Mount":
        match = _VOLUME.fullmatch(text)
        if not match or ".." in re.split("[:/]", text):
            raise ValueError(
                f"{text!r} is not a volume. Write NAME for a shared one or :FOLDER for your own, "
                "then :/PATH to choose its place, and :ro to only read it"
            )
        path = match["path"] or f"/mnt/{match['claim'] or PurePosixPath(match['folder']).name}"
        if (path := str(PurePosixPath("/", path.lstrip("/")))) in ("/", VOLUME):
            raise ValueError(f"{text!r} would hide {path}, which a task needs. Choose another place")
        return cls(match["claim"], match["folder"], path, bool(match["read_only"]))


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


def is_off(value: object) -> bool:
    return str(value).lower() in ("false", "no", "off")


def _off_as_zero(value: object) -> object:
    return 0 if is_off(value) else value


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]{0,252}", name, re.ASCII) or name.startswith("JOBKIT_"):
        raise ValueError(f"{name[:60]!r} cannot be a variable's name. Use letters, digits and _, not starting JOBKIT_")
    return name


def inner_path(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{name!r} is not a place inside the working directory")
    return str(path)


Seconds = Annotated[int, BeforeValidator(units.duration), Field(le=TEN_YEARS)]
Image = Annotated[str, AfterValidator(_image)]
Cpus = Annotated[str, BeforeValidator(units.cpus)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
Label = Annotated[str, Field(min_length=1, max_length=253)]
Cluster = Annotated[str, Field(min_length=1, max_length=63)]
Group = Annotated[Cluster, Field(pattern="^[^/]+$")]
Folder = Annotated[str, Field(pattern=r"^(/|\{\{)", max_length=1024)]
PublicKey = Annotated[str, Field(pattern="^[ -~]", max_length=4096)]
NameWithPlaceholders = Annotated[Label, Field(pattern="^[A-Za-z0-9_{}.+* -]+$")]
VariableName = Annotated[str, AfterValidator(variable_name)]
Paths = dict[Annotated[str, AfterValidator(inner_path)], str]


class Variable(Section):
    value: Annotated[str, Field(max_length=8192)]
    """The text, with placeholders."""
    for_each: str | None = None
    """A role. One variable is made for each of its tasks, so the name needs a placeholder too."""
    only_index: Count | None = None
    """Only the task with this index gets the variable."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, content: object) -> object:
        return {"value": content} if isinstance(content, str) else content


class Role(Section):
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
    sku: Label | None = None
    """The kind of hardware, as `jobkit vc ls` names it. [default: any]"""
    pinned_cell: Label | None = None
    """A cell pinned to the virtual cluster."""
    group: Group | None = None
    """Each group is placed as a gang of its own. Roles that need each other belong in one. [default: `main`]"""
    gang: bool | None = None
    """False places each task by itself, as room comes free. [default: true]"""
    restart_policy: Annotated[str, one_of("Never", "OnSignal", "OnFailure", "Always")] | None = None
    """`OnSignal` (exit codes from 128), `OnFailure` or `Always` restarts one task in place. `Always` makes a service
    that never ends. [default: `Never`]"""
    max_restarts: Count | None = None
    """Restarts in place that each task may have. [default: no limit]"""
    awaited: bool | None = None
    """False for helpers, which are stopped when the other roles finish. [default: true]"""
    min_succeeded: Replicas | None = None
    """The job succeeds as soon as this many of the role's tasks have."""
    max_failed: Count | None = None
    """Failed tasks of the role that the job can bear. [default: 0]"""
    succeed_with_first: bool | None = None
    """The job succeeds when the role's task 0 does. [default: false]"""
    fail_with_first: bool | None = None
    """The job fails when the role's task 0 does. [default: false]"""
    volumes: Annotated[list[Annotated[str, AfterValidator(lambda it: Mount.parse(it) and it)]], Listed] | None = None
    """`NAME` for a [shared data volume](../users.md#shared-data-volumes), or `:FOLDER` of your own; then `:/PATH` (by
    default `/mnt/NAME`) and `:ro`."""
    checkpoint_dirs: Annotated[list[Folder], Listed] | None = None
    """Other folders that the program saves in, with placeholders. They are created, and a halt looks there too."""
    ports: Annotated[list[Port], Listed] | None = None
    """Ports to declare, which `jobkit open` can then reach."""
    ssh: bool | None = None
    """Lets the tasks [reach each other by SSH](../jobs.md#ssh-between-tasks). [default: false]"""
    ssh_keys: Annotated[list[PublicKey], Listed, Field(max_length=16)] | None = None
    """Up to 16 public keys of your own, which `ssh` lets in too."""
    aliases: Annotated[list[NameWithPlaceholders], Listed] | None = None
    """Other host names for each task, with placeholders. They go in `/etc/hosts`, which takes an image that runs as
    root."""
    env: dict[VariableName, Text] | None = None
    """Variable → value, in which [`$NAME` is filled in](../jobs.md#commands-and-variables). A name cannot start with
    `JOBKIT_`."""
    variables: dict[NameWithPlaceholders, Variable] | None = None
    """As `env`, with [placeholders](../jobs.md#placeholders). Each is text, or has [these settings](#a-variable)."""
    template: dict[str, Any] | None = None
    """A [pod template](#a-pod-template), for sidecars, node selectors and the like. The settings above are laid over
    its first container, and only a task with GPUs has default sizes."""

    def given(self, name: str) -> Any:
        """Return a setting's value, or None if it was not given. Type checkers cannot see the generated settings."""
        return getattr(self, name)


class NativeJob(Role):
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
    autosave: Annotated[Seconds, BeforeValidator(_off_as_zero)] | None = None
    """How often [a stock trainer](../trainers.md) saves. With `false`, jobkit leaves it alone, in a halt too.
    [default: `10m`]"""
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
    conventions: Annotated[list[Annotated[str, one_of("pytorch", "launchers", "tensorflow")]], Listed] | None = None
    """Whose variables tasks get: `pytorch`, `tensorflow`. With `pytorch`, `launchers` makes
    [one group](../jobs.md#launchers) of the tasks under accelerate, DeepSpeed and Lightning. [default: all three]"""
    vc: Cluster | None = None
    """The [virtual cluster](../virtual-clusters.md). [default: `default`]"""
    priority: Annotated[int, Field(ge=-1, le=1000)] | None = None
    """Up to 1000. Higher starts first. -1, or `--opportunistic`, borrows idle hardware. [default: 0]"""
    preempt: bool | None = None
    """False waits for jobs of lower priority, instead of halting them. [default: true]"""
    lazy_preemption: bool | None = None
    """When preempted, it runs on as a borrower while that is possible. [default: false]"""
    after: Annotated[list[Annotated[str, Field(max_length=52)]], Listed, Field(max_length=256)] | None = None
    """Jobs that must succeed first."""
    suspend: bool | None = None
    """True submits it halted. [default: false]"""
    grace: Annotated[Seconds, Field(le=86400)] | None = None
    """Time to save in a halt, up to a day. [default: `60s`]"""
    linger: Annotated[Seconds, Field(le=86400)] | None = None
    """Once the job has succeeded, the time that its other awaited tasks have to end by themselves. [default: 0]"""
    retries: Count | None = None
    """Restarts of the whole job after a failure. [default: 0]"""
    total_restarts: Count | None = None
    """Restarts in place that an attempt's tasks may have between them. [default: no limit]"""
    time_limit: Annotated[Seconds, Field(ge=1)] | None = None
    """Time on hardware, over all attempts. [default: no limit]"""
    ttl: Seconds | None = None
    """Removes the job this long after it has finished. Its files stay. [default: never]"""
    roles: Annotated[dict[str, Role | None], Field(max_length=MAX_ROLES)] | None = None
    """Role name → [its settings](#a-role), for up to 32 roles. [default: one `worker`]"""

    def secret_variables(self) -> list[str]:
        return [name for name in self.secrets or {} if name not in (self.registry_logins or {}).values()]

    def each_role(self) -> dict[str, Role]:
        """By the names that the cluster uses, with the defaults filled in."""
        given = self.roles or {DEFAULT_ROLE: None}
        roles = {role_name(name): over(over(Role(), self), role or Role()) for name, role in given.items()}
        if len(roles) < len(given):
            raise InvalidJob(f"The roles {', '.join(given)} must have names that differ in their letters or digits.")
        return roles


@dataclass(frozen=True)
class Request:
    """What the user asked for, beside the job file."""

    flags: NativeJob
    folder: Path
    """The job file's."""
    code: Path | None
    """The folder or archive that the user named, if any."""
    extra: dict[str, Any] = field(default_factory=dict)
    """A format's own flags."""
    ship_code: bool | None = None
    code_is_flag: bool = False
    """`code` was named after the job file, and so wins over it."""


AnyRole = TypeVar("AnyRole", bound=Role)


def role_name(spelt: str) -> str:
    return to_name(spelt, MAX_ROLE_NAME_LENGTH)


def addresses(role: str, port: int) -> str:
    """A role's entry in TF_CONFIG's cluster, with placeholders."""
    return f'"{role}":[{{{{each {role}}}}}"{{{{host}}}}:{port}"{{{{end}}}}]'


def over(base: AnyRole, top: Role) -> AnyRole:
    given = {name: value for name in Role.model_fields if (value := getattr(top, name)) is not None}
    for name in given.keys() & {"env", "variables"}:
        given[name] = {**(getattr(base, name) or {}), **given[name]}
    if top.volumes:
        given["volumes"] = list({Mount.parse(it).path: it for it in (*(base.volumes or []), *top.volumes)}.values())
    if top.sku or top.pinned_cell:  # a pinned cell has a SKU of its own
        given |= {"sku": top.sku, "pinned_cell": top.pinned_cell}
    return base.model_copy(update=given)


def resized(roles: dict[str, Role]) -> Iterable[str]:
    """The roles that --replicas is for."""
    if len(roles) == 1 or DEFAULT_ROLE in roles:
        return roles.keys() & {DEFAULT_ROLE} or roles
    if (most := max(role.replicas or 1 for role in roles.values())) == 1:
        raise InvalidJob(f"--replicas is for the role {DEFAULT_ROLE}, or the largest. Set replicas in the file.")
    return [name for name, role in roles.items() if role.replicas == most]


def with_flags(job: NativeJob, flags: NativeJob) -> NativeJob:
    """--replicas is for the workers; other flags are for all roles."""
    whole = job.each_role()
    workers = resized(whole) if flags.replicas else []
    roles = {}
    for spelt, role in (job.roles or {DEFAULT_ROLE: None}).items():
        name, sizes = role_name(spelt), {}
        if flags.replicas and name in workers:
            bounds = {"min_replicas": whole[name].min_replicas, "min_succeeded": whole[name].min_succeeded}
            sizes = {key: min(bound, flags.replicas) for key, bound in bounds.items() if bound}
            sizes["replicas"] = flags.replicas
        roles[spelt] = over(role or Role(), flags.model_copy(update={"replicas": None, **sizes}))
    of_the_job = NativeJob.model_fields.keys() - Role.model_fields.keys() - {"archives"}
    settings = {name: getattr(flags, name) for name in of_the_job}
    settings["hf"] = list(dict.fromkeys([*(job.hf or []), *(flags.hf or [])])) or None
    return job.model_copy(update={name: it for name, it in settings.items() if it is not None} | {"roles": roles})


def requirements_file(named: str | None, folder: Path) -> str | None:
    return named and ("false" if is_off(named) else str((folder / named).absolute()))


def translate(source: Source, request: Request) -> NativeJob:
    return settle(source, source.parse(NativeJob), request, request.flags)


def settle(source: Source, job: NativeJob, request: Request, flags: NativeJob, at: Location = ()) -> NativeJob:
    """Checks its templates, makes its paths absolute, and applies the flags. `at` is where in the file it stands."""
    for location, role in [(at, job), *(((*at, "roles", name), role) for name, role in (job.roles or {}).items())]:
        if role and role.template is not None:
            from jobkit_formats import pod

            role.template = pod.read(source, (*location, "template"))
    if job.code is None and request.code:
        job.code = str(request.code.absolute())
    elif str(job.code).lower() not in ("false", "no"):
        job.code = str((request.folder / (job.code or ".")).absolute())
    else:
        job.code = "false"
    job.requirements = requirements_file(job.requirements, request.folder)
    for paths in filter(None, (job.files, job.archives)):
        paths.update({name: str((request.folder / path).absolute()) for name, path in paths.items()})
    job = with_flags(job, flags)
    # Not in `to_resource`: in another system's file, such text is the user's own.
    known = job.secret_variables()
    texts = (text for it in job.each_role().values() for text in (*(it.command or []), *(it.env or {}).values()))
    for name in (name for text in texts for name in SECRET.findall(text) if name not in known):
        raise source.error((*at, "secrets"), f"there is no secret {name[:60]!r}. {suggestion(name, known, 'secrets')}")
    return job


def assemble(source: Source, settings: Json, flags: NativeJob | None = None) -> NativeJob:
    """A job from the settings that another format was translated into."""
    job = Source(settings, lambda _, message: source.describe((), message), source.remarks).parse(NativeJob)
    return with_flags(job, flags) if flags else job


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.replace("\n", "").isprintable() else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(job: NativeJob) -> str:
    """Secrets are written without their values, which then come from the submitter's environment."""
    settings = job.model_dump(by_alias=True, exclude_none=True)
    for role in filter(None, (settings, *settings.get("roles", {}).values())):
        if "command" in role:
            role["command"] = shell.as_text(role["command"])
        for name, variable in role.get("variables", {}).items():
            role["variables"][name] = variable["value"] if len(variable) == 1 else variable
    if job.secrets:
        settings["secrets"] = dict.fromkeys(job.secrets)
    settings |= {key: False for key in ("code", "requirements") if settings.get(key) == "false"}
    ordered = dict(sorted(settings.items(), key=lambda item: (item[0] != "name", item[0] == "roles")))
    return yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
