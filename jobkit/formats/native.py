"""job.yaml, and the command-line flags, which are the same settings."""

import difflib
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from jobkit.errors import InvalidJob
from jobkit.formats import units
from jobkit.formats.documents import Location
from jobkit.model import API_VERSION, GPU, KIND, Json
from jobkit.model.images import Reference
from jobkit.model.job import literal, to_name

MAX_TASKS = 4096
MAX_ROLE_NAME_LENGTH = 40
TEN_YEARS = 315_360_000
DEFAULT_ROLE = "worker"
# Reserved for a task that names no size. Unlike a named size, this is not also a limit.
DEFAULT_REQUESTS = {"cpu": "1", "memory": "1Gi"}
VOLUME_MOUNT = re.compile(r"(?P<name>[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)(?::(?P<path>/[^:]+))?(?P<read_only>:ro)?")


def _command(value: object) -> object:
    if value in ("", []):
        raise ValueError("it is empty")
    return ["sh", "-c", value] if isinstance(value, str) else value


def _image(value: str) -> str:
    try:
        Reference.parse(value)
    except InvalidJob as error:
        raise ValueError(str(error).rstrip(".")) from error
    return value


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) or name.startswith("JOBKIT_"):
        raise ValueError(f"{name!r} cannot be a variable's name. Use letters, digits and _, not starting JOBKIT_")
    return name


def _restart_policy(value: object) -> object:
    spelt = re.sub("[-_ ]", "", str(value)).lower()
    return {"never": "Never", "onfailure": "OnFailure", "always": "Always"}.get(spelt, value)


def _volume(text: str) -> str:
    if not VOLUME_MOUNT.fullmatch(text):
        raise ValueError(f"{text!r} is not a volume. Write NAME, or NAME:/PATH, with :ro at the end to only read it")
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Count = Annotated[int, Field(ge=0, le=1_000_000)]
Replicas = Annotated[int, Field(ge=1, le=MAX_TASKS)]
Seconds = Annotated[int, BeforeValidator(units.duration)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Role(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel)

    image: Annotated[str, AfterValidator(_image)] | None = None
    command: Annotated[list[str], BeforeValidator(_command)] | None = None
    env: dict[Annotated[str, AfterValidator(_variable_name)], Text] | None = None
    replicas: Replicas | None = None
    min_replicas: Replicas | None = None
    gpus: Count | None = None
    cpus: Annotated[str, BeforeValidator(units.cpus)] | None = None
    memory: Annotated[str, BeforeValidator(units.memory)] | None = None
    restart_policy: Annotated[Literal["Never", "OnFailure", "Always"], BeforeValidator(_restart_policy)] | None = None
    max_restarts: Count | None = None
    awaited: bool | None = None
    min_succeeded: Replicas | None = None
    max_failed: Count | None = None
    group: str | None = None
    gang: bool | None = None
    sku: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    pinned_cell: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    volumes: Annotated[list[Annotated[str, AfterValidator(_volume)]], BeforeValidator(_listed)] | None = None


class NativeJob(Role):
    """A role's settings may stand at the top, as defaults for every role."""

    name: Annotated[str, Field(max_length=255)] | None = None
    code: str | None = None
    roles: dict[str, Role | None] | None = None
    vc: str | None = None
    priority: Annotated[int, Field(ge=-1, le=1000)] | None = None
    preempt: bool | None = None
    lazy_preemption: bool | None = None
    ttl: Annotated[Seconds, Field(le=TEN_YEARS)] | None = None
    after: Annotated[list[str], BeforeValidator(_listed)] | None = None
    grace: Annotated[Seconds, Field(le=86400)] | None = None
    retries: Count | None = None
    time_limit: Annotated[Seconds, Field(ge=1, le=TEN_YEARS)] | None = None


Model = TypeVar("Model", bound=BaseModel)
SPEC_FIELDS = {
    "vc": "virtualCluster",
    "priority": "priority",
    "preempt": "preempt",
    "lazy_preemption": "lazyPreemption",
    "ttl": "ttlSecondsAfterFinished",
    "after": "after",
    "grace": "haltGraceSeconds",
    "retries": "maxRetries",
    "time_limit": "timeLimitSeconds",
}
TEMPLATE_FIELDS = {"image", "command", "env", "gpus", "cpus", "memory", "volumes"}


def parse(content: Any, describe: Callable[[Location, str], str]) -> NativeJob:
    """`describe` says where a problem is: on a file's line, or in a flag."""
    try:
        return NativeJob.model_validate(content)
    except ValidationError as error:
        problems = [describe(fault["loc"], _explain(dict(fault))) for fault in error.errors()[:10]]
        raise InvalidJob("\n".join(problems)) from error


def _explain(fault: dict[str, Any]) -> str:
    location = [str(part) for part in fault["loc"] if part != "[key]"]
    if fault["type"] == "extra_forbidden":
        known = [to_camel(name) for name in (Role if len(location) > 1 else NativeJob).model_fields]
        close = difflib.get_close_matches(location[-1].strip().lower(), known, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The settings here are: {', '.join(known)}."
        return f"{location[-1]!r} is not a setting. {advice}"
    if fault["type"] in ("model_type", "dict_type"):
        return f"{'.'.join(location) or 'the file'} must hold `key: value` lines."
    if fault["type"] == "value_error":
        return f"{'.'.join(location)}: {fault['ctx']['error']}."
    return f"{'.'.join(location)}: {fault['msg'].split(', unable')[0].lower()}, not {str(fault['input'])[:60]!r}."


def _over(base: Role, top: Role) -> Role:
    given = {name: value for name in Role.model_fields if (value := getattr(top, name)) is not None}
    return base.model_copy(update={**given, "env": {**(base.env or {}), **(top.env or {})}})


def roles(job: NativeJob, flags: NativeJob) -> dict[str, Role]:
    """Each role's settings, after defaults and flags. --replicas is for the workers; other flags are for all."""
    given = job.roles or {DEFAULT_ROLE: None}
    names = {to_name(name, MAX_ROLE_NAME_LENGTH): name for name in given}
    if len(names) < len(given):
        raise InvalidJob(f"The roles {', '.join(given)} must have names that differ in their letters or digits.")
    if flags.replicas and len(names) > 1 and DEFAULT_ROLE not in names:
        raise InvalidJob(f"--replicas is for a lone role or one named {DEFAULT_ROLE}. Set replicas in the file.")
    result = {}
    for name, spelt in names.items():
        own_flags = flags if len(names) == 1 or name == DEFAULT_ROLE else flags.model_copy(update={"replicas": None})
        result[name] = _over(_over(_over(Role(), job), given[spelt] or Role()), own_flags)
    return result


def to_resource(job: NativeJob, flags: NativeJob, name: str) -> Json:
    spec: Json = {"roles": [_role(role_name, role) for role_name, role in roles(job, flags).items()]}
    if (tasks := sum(role["replicas"] for role in spec["roles"])) > MAX_TASKS:
        raise InvalidJob(f"The job has {tasks} tasks, and the most is {MAX_TASKS}.")
    if not any(role.get("awaited", True) for role in spec["roles"]):
        raise InvalidJob("No role is awaited, so the job could never end. Remove `awaited: false` from one.")
    for source in (job, flags):
        spec |= {key: value for field, key in SPEC_FIELDS.items() if (value := getattr(source, field)) is not None}
    if job.name and not flags.name and job.name != name:
        spec["displayName"] = job.name
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}


def _role(name: str, role: Role) -> Json:
    replicas = role.replicas or 1
    if max(role.min_replicas or 0, role.min_succeeded or 0) > replicas:
        raise InvalidJob(f"Role {name} has {replicas} replicas. minReplicas and minSucceeded cannot be more.")
    sizes = {"cpu": role.cpus, "memory": role.memory, GPU: role.gpus}
    limits = {resource: str(amount) for resource, amount in sizes.items() if amount}
    mounts = [mount for text in role.volumes or [] if (mount := VOLUME_MOUNT.fullmatch(text))]
    volumes = [
        {"name": f"data-{place}", "persistentVolumeClaim": {"claimName": mount["name"]}}
        for place, mount in enumerate(mounts)
    ]
    container = {
        "name": "main",
        "image": role.image,
        "command": [literal(word) for word in role.command or []],
        "env": [{"name": variable, "value": literal(value)} for variable, value in (role.env or {}).items()],
        "resources": {"requests": {**DEFAULT_REQUESTS, **limits}, "limits": limits},
        "volumeMounts": [
            {"name": f"data-{place}", "mountPath": mount["path"] or f"/mnt/{mount['name']}"}
            | ({"readOnly": True} if mount["read_only"] else {})
            for place, mount in enumerate(mounts)
        ],
    }
    rules = role.model_dump(by_alias=True, exclude=TEMPLATE_FIELDS, exclude_none=True)
    pod = {"containers": [{key: value for key, value in container.items() if value}]}
    template = {"spec": pod | ({"volumes": volumes} if volumes else {})}
    return {"name": name, "replicas": replicas, **rules, "template": template}
