"""Reads TonY's tony.xml, with the flags of its submitter."""

import os
import re
import shlex
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.spec import MAX_ROLES
from jobkit.text import closest
from jobkit_formats import hadoop_xml, native, units
from jobkit_formats.finding import beside
from jobkit_formats.native import NativeJob, Role
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Source, choose
from jobkit_formats.tony.properties import Properties, count, items, milliseconds
from jobkit_formats.tony.variables import PORT, RENDEZVOUS, chief, set_variables
from jobkit_formats.uploads import note_missing_scripts, scripts_in

MEBIBYTES = {"": 1, "M": 1, "Mi": 1, "G": 1024, "Gi": 1024, "T": 1024**2, "Ti": 1024**2}
FRAMEWORKS = ("tensorflow", "pytorch", "horovod", "mxnet", "standalone")
NO_COMMAND = "There is no program to run. Name it with --executes, or put the command after --."

# The registry reads a file of this format with this function, in place of the YAML reader.
parse = hadoop_xml.parse


def _pairs(settings: list[str]) -> dict[str, str]:
    return {native.variable_name(name): value for name, _, value in (it.partition("=") for it in settings)}


def translate(source: Source, request: Request) -> NativeJob:
    given = request.format_flags
    properties = Properties(source, given.get("conf", []))
    framework = properties.get("application.framework", lambda text: choose(text, FRAMEWORKS), "tensorflow")
    mode = properties.get("application.distributed-mode", lambda text: choose(text, ("GANG", "FCFS")), "GANG")
    log_dir = properties.text("application.tensorboard-log-dir")
    log_dir = given.get("sidecar_tensorboard_log_dir", log_dir)
    limits = ("application.timeout", "task.executor.execution-timeout-ms", "worker.timeout")
    roles = _roles(source, properties, request)
    helpers = _helpers(properties, roles, framework, log_dir, _interpreter(given) or "python3")
    settings = {
        "name": properties.text("application.name", "TensorFlowApplication"),
        "conventions": [],
        "build": False,
        "gang": None if mode == "GANG" else False,
        "retries": properties.get("am.retry-count", count, 0) or None,
        "timeLimit": min(filter(None, [properties.get(key, milliseconds, 0) for key in limits]), default=None),
        "env": _environment(properties, given) or None,
        "roles": roles,
        **_files(source, properties, request, roles),
    }
    job = assemble(source, settings, request.flags)
    assembled = {name: role for name, role in (job.roles or {}).items() if role}
    for name, command in helpers.items():
        assembled[name].command = command
    _set_outcome(source, properties, assembled, helpers)
    set_variables(source, properties, job, assembled, framework, mode)
    if "tensorboard" in assembled and log_dir:
        assembled["tensorboard"].env = {"TB_LOG_DIR": log_dir} | (assembled["tensorboard"].env or {})
    if given.get("python_binary_path") and not given.get("executes") and not helpers:
        source.remarks.warnings.append("--python_binary_path is ignored: it is for the program that --executes names.")
    if "hdfs_classpath" in given:
        source.remarks.warnings.append("--hdfs_classpath is ignored: it is for Hadoop.")
    properties.report_the_rest()
    return job


def _interpreter(given: Json) -> str:
    """The zip is unpacked into venv/, so one with a top folder venv/ has venv/venv/bin/python."""
    path = given.get("python_binary_path", "")
    return f"venv/{path}" if path and given.get("python_venv") and not path.startswith("/") else str(path)


def _command(properties: Properties, given: Json) -> str:
    in_file = properties.text("containers.command")
    if not given.get("executes"):
        if "task_params" in given:
            raise InvalidJob("--task_params is for the program that --executes names. Give that too.")
        return in_file
    return " ".join(filter(None, [_interpreter(given), given["executes"], given.get("task_params")]))


def _runnable(command: str, interpreter: str) -> str:
    """TonY makes the first word executable. An interpreter is so already."""
    if (script := re.match(r"[\w.][\w.-]*/[\w./-]+(?!\S)", command)) and script[0] != interpreter:
        return f"chmod +x {script[0]} 2>/dev/null\n{command}"
    return command


def _roles(source: Source, properties: Properties, request: Request) -> Json:
    shared, roles = _command(properties, request.format_flags), {}
    docker, shared_image = properties.flag("docker.enabled"), properties.text("docker.containers.image")
    if len(names := properties.roles()) > MAX_ROLES:
        raise source.error((), f"the job has {len(names)} roles, and the most is {MAX_ROLES}.")
    for name in names:
        replicas = properties.get(f"{name}.instances", count, 0)
        command = _runnable(properties.text(f"{name}.command", shared), _interpreter(request.format_flags))
        image = properties.text(f"docker.{name}.image", shared_image)
        role = {
            "replicas": replicas,
            "cpus": properties.get(f"{name}.vcores", units.cpus, "1"),
            "memory": properties.get(f"{name}.memory", lambda text: units.mebibytes(text, MEBIBYTES), "2048Mi"),
            "gpus": properties.get(f"{name}.gpus", count, 0) or None,
            "image": request.flags.image or (image if docker and image else None),
            "command": ["bash", "-c", command or f"echo {shlex.quote(NO_COMMAND)} >&2; exit 2"],
        }
        properties.text(f"{name}.resources")
        if not replicas:
            continue
        roles[name] = role
        if not command and not request.flags.command and NO_COMMAND not in source.remarks.obstacles:
            source.remarks.obstacles.append(NO_COMMAND)
        if image and not docker:
            key = f"tony.docker.{name if image != shared_image else 'containers'}.image"
            source.warn((key,), f"{key} is ignored: tony.docker.enabled is not true.")
        if docker and not role["image"]:
            raise source.error(("tony.docker.enabled",), f"{name} has no image. Set tony.docker.containers.image.")
    if not roles:
        for key in source.content:
            owner, _, setting = key.rpartition(".")
            if key.count(".") == 2 and setting != "instances" and closest(setting, ["instances"], 0.75):
                meant = f"{owner}.instances"
                raise source.error((key,), f"{key[:100]!r} is not a setting. Did you mean {meant[:100]!r}?")
        raise source.error((), "the job has no tasks. Set tony.worker.instances to 1 or more.")
    return roles


def _helpers(properties: Properties, roles: Json, framework: str, log_dir: str, python: str) -> dict[str, list[str]]:
    """Add the roles that TonY itself supplies, and return their commands. The file may give their sizes."""

    def supplied(name: str) -> bool:
        return name not in roles or not properties.text(f"{name}.command")

    commands = {}
    if log_dir and supplied("tensorboard"):
        commands["tensorboard"] = f'{python} -m tensorboard.main --logdir "$TB_LOG_DIR" --port $TB_PORT --host 0.0.0.0'
    if framework == "horovod" and supplied("driver"):
        commands["driver"] = f"{python} -c {shlex.quote(RENDEZVOUS)} 0.0.0.0 {PORT}"
    image = next(iter(roles.values()))["image"]
    for name in commands:
        cpus = "2" if name == "tensorboard" else "1"
        roles.setdefault(name, {"replicas": 1, "cpus": cpus, "memory": "2048Mi", "image": image})
    return {name: ["bash", "-c", command] for name, command in commands.items()}


def _environment(properties: Properties, given: Json) -> dict[str, str]:
    environment: dict[str, str] = {}
    for key, flag in (("containers.envs", "container_env"), ("execution.envs", "shell_env")):
        environment |= properties.get(key, lambda text: _pairs(items(text)), environment)
        try:
            environment |= _pairs(given.get(flag, []))
        except ValueError as error:
            raise InvalidJob(f"--{flag}: {error}.") from None
    return environment


def _files(source: Source, properties: Properties, request: Request, roles: Json) -> Json:
    given = request.format_flags
    placed: dict[str, dict[str, str]] = {"files": {}, "archives": {}}

    def local(path: str) -> Path | None:
        if re.match(r"(?!file:)[a-z][a-z0-9+]+://", path):
            source.remarks.obstacles.append(f"{path} is not on this machine. Fetch it, and name the copy.")
            return None
        return beside(request.folder, re.sub("^file:(//)?", "", path)).absolute()

    def place(kind: str, name: str, path: Path) -> None:
        if placed[kind].setdefault(name, str(path)) != str(path):
            raise InvalidJob(f"Two resources are named {name}, and all roles share one folder. Add ::NAME to one.")

    if given.get("python_venv") and (venv := local(given["python_venv"])):
        place("archives", "venv", venv)
    for resource in [item for owner in ("containers", *roles) for item in items(properties.text(f"{owner}.resources"))]:
        name, _, new_name = re.sub("(?i)#archive$", "", resource).partition("::")
        if (path := local(name)) and os.path.isdir(path):
            for file in filter(Path.is_file, sorted(path.iterdir())):
                place("files", file.name, file)
        elif path:
            place("archives" if resource.lower().endswith("#archive") else "files", new_name or path.name, path)

    code = local(given["src_dir"]) if given.get("src_dir") else request.code or _folder_of_the_program(request, roles)
    if not any(placed.values()) or "venv" in placed["archives"]:
        note_missing_scripts(given.get("executes", ""), code, source.remarks)
    return {"code": str(code.absolute()) if code else "false", **{kind: it or None for kind, it in placed.items()}}


def _folder_of_the_program(request: Request, roles: Json) -> Path | None:
    """Return the folder that has the program, but never the home folder, which holds far more than a project."""
    given = request.format_flags
    words = request.flags.command or [word for role in roles.values() for word in role.get("command", [])]
    programs = [*given.get("executes", "").split()[:1], *scripts_in(" ".join(words))]
    of_the_file = beside(request.folder, given["conf_file"]).parent if given.get("conf_file") else request.folder
    for folder in (of_the_file, request.folder):
        has_one = any(os.path.isfile(folder / name) for name in programs if not name.startswith("/"))
        if has_one and folder.resolve() not in (Path.home().resolve(), Path("/")):
            return folder
    return None


def _set_outcome(source: Source, properties: Properties, roles: dict[str, Role], helpers: Json) -> None:
    def role_list(key: str, default: str) -> list[str]:
        return items(properties.text(f"application.{key}", default).lower())

    untracked = [*role_list("untracked.jobtypes", "ps"), *helpers.keys() - {"tensorboard"}]
    sidecars = [*role_list("sidecar.jobtypes", "tensorboard"), *helpers.keys() & {"tensorboard"}]
    fatal = [*untracked, *role_list("stop-on-failure-jobtypes", "ps")]
    strict = properties.flag("application.fail-on-worker-failure-enabled")
    for name, role in roles.items():
        if name in (*untracked, *sidecars):
            role.set(awaited=False)
        if name in sidecars or not (name in fatal or strict):
            role.set(max_failed=role.replicas, fail_with_first=name == chief(roles) or None)
    if all(role.given("awaited") is False for role in roles.values()):
        raise source.error(("tony.application.untracked.jobtypes",), "no role is tracked, so the job could never end.")
