"""Turns job.yaml's settings into the TrainingJob's JSON, which has only the settings that were given."""

import json
import re
from copy import deepcopy

from jobkit.errors import InvalidJob
from jobkit.model import API_VERSION, GPU, KIND, Json
from jobkit.model.fields import Declaration
from jobkit.model.job import literal, to_name
from jobkit.model.spec import MAX_TASKS, JobSpec, RoleSpec
from jobkit.model.submission import OWN_SECRET
from jobkit.text import suggestion
from jobkit_formats import arrays, mounts, shell
from jobkit_formats.declared import settings_of
from jobkit_formats.generated import arranged, limits
from jobkit_formats.native import SECRET, NativeJob, Role

# This is reserved for a task that names no size. Unlike a named size, this is not also a limit.
DEFAULT_REQUESTS = {"cpu": "1", "memory": "1Gi"}
# Linux passes a program no word above 128 KiB, and etcd keeps no object above 1.5 MiB, status included.
MAX_WORD_BYTES, MAX_JOB_BYTES = 120_000, 700_000
TEMPLATE_FIELDS = {"image", "command", "env", "gpus", "cpus", "memory", "shm", "volumes", "ports", "template"}
PLACEHOLDERS = ("job", "name", "id", "namespace", "user", "vc", "folder", "attempt", "retries", "index", "host", "ip")


def to_resource(job: NativeJob) -> Json:
    roles = job.each_role()
    secrets = job.secret_variables()
    spec: Json = {"roles": [_role(name, role, secrets) for name, role in roles.items()]}
    for role in spec["roles"]:
        _check_placeholders(role, roles)
        if job.registry_logins:
            role["template"]["spec"].setdefault("imagePullSecrets", []).append({"name": OWN_SECRET})
    if (tasks := sum(role["replicas"] for role in spec["roles"])) > MAX_TASKS:
        raise InvalidJob(f"The job has {tasks} tasks, and the most is {MAX_TASKS}.")
    if not any(role.get("awaited", True) for role in spec["roles"]):
        raise InvalidJob("No role is awaited, so the job could never end. Remove `awaited: false` from one.")
    spec |= job_fields(job)
    if array := arrays.to_spec(job.array, job.sweep, job.at_once, job.metric):
        spec["array"] = array
    name = to_name(job.name or "")
    if job.name != name:
        spec["displayName"] = job.name
    if len(json.dumps(spec)) > MAX_JOB_BYTES:
        raise InvalidJob(f"The job's settings are over {MAX_JOB_BYTES // 1000} kB. Move long scripts into files.")
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}


def job_fields(job: NativeJob) -> Json:
    """Return the fields of the spec that the job's settings give. A dry run prints them in this order."""
    return _fields(job, arranged(settings_of(JobSpec), {"ttl": "lazy_preemption", "suspend": "after"}))


def role_fields(role: Role) -> Json:
    return _fields(role, settings_of(RoleSpec))


def _fields(settings: Role, declared: dict[str, Declaration]) -> Json:
    return {each.key: value for name, each in declared.items() if (value := settings.given(name)) is not None}


def _role(name: str, role: Role, secrets: list[str]) -> Json:
    replicas = role.replicas or 1
    if max(role.min_replicas or 0, role.min_succeeded or 0) > replicas:
        raise InvalidJob(f"Role {name} has {replicas} replicas. minReplicas and minSucceeded cannot be more.")
    if role.min_replicas and role.given("gang") is False:
        raise InvalidJob(f"Role {name} has minReplicas, which needs a gang. Remove it, or `gang: false`.")
    given = role.model_dump(exclude=TEMPLATE_FIELDS, exclude_none=True, by_alias=True)
    keys = {Role.model_fields[setting].alias: each.key for setting, each in settings_of(RoleSpec).items()}
    rules = {keys.get(key, key): value for key, value in given.items()}
    if "variables" in rules:
        rules["variables"] = [{"name": variable, **rest} for variable, rest in rules["variables"].items()]
    for field, key in zip(RoleSpec.__struct_fields__, RoleSpec.__struct_encode_fields__, strict=True):
        if isinstance(rules.get(key), list) and (most := limits(RoleSpec, field).max_length) and len(rules[key]) > most:
            raise InvalidJob(f"Role {name} has {len(rules[key])} {key}, and the most is {most}.")
    plain: Json = {"spec": {"containers": [{"name": "main", "resources": {"requests": dict(DEFAULT_REQUESTS)}}]}}
    target = RoleSpec(name, deepcopy(role.template or plain))
    lay_over(target, role, secrets)
    share = {"share": shared} if (shared := _share(target)) else {}
    return {"name": name, "replicas": replicas, **rules, "template": target.template, **share}


def lay_over(target: RoleSpec, role: Role, secrets: list[str]) -> None:
    """Put the settings that belong in a pod's template into that of a TrainingJob's role."""
    name, main = target.name, target.main
    _set_program(main, role, secrets)
    _set_sizes(main, role)
    mounts.add_to(target.pod, role.volumes or [], role.shm)
    if role.cpus or role.memory or role.gpus is not None:
        target.share = _share(target)
    words = [*main.get("command", []), *main.get("args", []), *(it.get("value", "") for it in main.get("env", []))]
    if any(len(word.encode(errors="replace")) > MAX_WORD_BYTES for word in words):
        raise InvalidJob(f"Role {name} has a command or a variable over {MAX_WORD_BYTES // 1000} kB. Put it in a file.")


def _share(role: RoleSpec) -> list[str]:
    """Return the resources that a task has no size for. If it has GPUs, it gets their share of those."""
    given = role.main["resources"]
    unnamed = {
        "cpu": "cpu" not in given["limits"] and given["requests"].get("cpu") in (None, DEFAULT_REQUESTS["cpu"]),
        "memory": "memory" not in given["limits"],
    }
    return [name for name in unnamed if unnamed[name] and role.gpus]


def _set_program(main: Json, role: Role, secrets: list[str]) -> None:
    if role.image:
        main["image"] = role.image
    if role.command:
        main["command"] = [_text(word, secrets) for word in role.command]
        main.pop("args", None)
    own = role.env or {}
    if twice := own.keys() & secrets:
        raise InvalidJob(f"{min(twice)} is both a secret and a variable. Keep one.")
    named = dict(_variable(name, value) for name, value in own.items())
    ours = {name: {"name": name, "value": _text(value, secrets)} for name, value in named.items()}
    # The task fills in these variables in order, so a new one comes last and a changed one keeps its place.
    late = {name: ours.pop(name) for name in named if name.startswith(shell.EXPAND_PREFIX)}
    replaced = {*ours, *secrets, *(shell.EXPAND_PREFIX + name for name in ours)}
    given = [late.pop(it["name"], it) for it in main.get("env", []) if it["name"] not in replaced]
    # Secrets come first, so that the rest can refer to them.
    variables = [
        *({"name": name, "valueFrom": {"secretKeyRef": {"name": OWN_SECRET, "key": name}}} for name in secrets),
        *ours.values(),
        *given,
        *late.values(),
    ]
    if variables:
        main["env"] = variables
    if role.ports:
        main["ports"] = [*main.get("ports", []), *({"containerPort": port} for port in role.ports)]


def _variable(name: str, value: str) -> tuple[str, str]:
    return (shell.EXPAND_PREFIX + name, value) if shell.refers_to_variables(value) else (name, shell.unescaped(value))


def _text(text: str, secrets: list[str]) -> str:
    """The user's text stays as it is, but for {{secret NAME}}, which the kubelet fills in as it starts the task."""
    result, done = "", 0
    for found in SECRET.finditer(text):
        if found[1] in secrets:
            result += f"{literal(text[done : found.start()] + '$')}({found[1]})"
            done = found.end()
    return result + literal(text[done:])


def _set_sizes(main: Json, role: Role) -> None:
    resources = main.pop("resources", {})
    for name, amount in {"cpu": role.cpus, "memory": role.memory, GPU: role.gpus}.items():
        for kind in ("requests", "limits"):
            if amount:
                resources.setdefault(kind, {})[name] = str(amount)
            elif amount == 0:
                resources.get(kind, {}).pop(name, None)
    main["resources"] = {"requests": {}, "limits": {}} | resources


def _check_placeholders(role: Json, roles: dict[str, Role]) -> None:
    texts = [*role.get("aliases", []), *role.get("checkpointDirs", []), *role.get("generatedFiles", {}).values()]
    for variable in role.get("variables", []):
        texts += [variable["name"], variable["value"]]
        texts += ["{{each " + variable["forEach"] + "}}{{end}}"] if "forEach" in variable else []
    forms = ("each %s", "lines %s", "%s.count", "%s.processes")
    known = [*PLACEHOLDERS, "end", *(form % name for name in roles for form in forms)]
    of_a_task = re.compile(rf"({'|'.join(roles)})-(\d{{1,9}})\.(?:host|ip)", re.ASCII)
    for text in texts:
        for placeholder in re.findall(r"\{\{([^{}\"]*)\}\}", text):
            for word in map(str.strip, re.split("[+*]", placeholder)):
                if task := of_a_task.fullmatch(word):
                    if int(task[2]) >= (size := roles[task[1]].replicas or 1):
                        raise InvalidJob(
                            f"Role {role['name']}: {word} names no task. The last is {task[1]}-{size - 1}."
                        )
                elif word not in known and not re.fullmatch("[0-9]+", word):
                    raise InvalidJob(f"Role {role['name']}: {word[:60]!r} is no placeholder. {suggestion(word, known)}")
        marks = re.findall(r"\{\{ *(each(?= )|end(?= *\}\}))", re.sub(r"\{\{ *lines ", "{{each ", text))
        if marks != ["each", "end"] * (len(marks) // 2):
            raise InvalidJob(f"Role {role['name']}: every {{{{each ROLE}}}} needs an {{{{end}}}} before the next.")
