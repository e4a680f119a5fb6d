"""TonY's tony.xml, with the flags of its submitter."""

import math
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from jobkit.errors import InvalidJob
from jobkit.formats import native, units
from jobkit.formats.finding import beside
from jobkit.formats.native import NativeJob, Request, Role, Variable
from jobkit.formats.schema import MAX_TASKS, Source, closest, one_of
from jobkit.formats.uploads import note_missing_scripts
from jobkit.model import Json

PORT, TENSORBOARD_PORT = 2222, 6006
MEBIBYTES = {"": 1, "M": 1, "Mi": 1, "G": 1024, "Gi": 1024, "T": 1024**2, "Ti": 1024**2}
MAX_EXPANSIONS, MAX_VALUE_LENGTH = 20, 100_000
# --conf adds to these, and replaces any other.
LISTS = ("tony.containers.envs", "tony.execution.envs", "tony.containers.resources")
ROLE_KEYS = ("instances", "memory", "vcores", "gpus", "command", "resources")
NOT_ROLES = ("am", "application", "containers", "docker", "task")
IGNORED = {
    r".*\.node-label": "choose hardware with --sku or --pinned-cell",
    r"yarn\.queue": "the job goes to the default virtual cluster, or the one that --vc names",
    r"task\.(heartbeat.*|max-missed-heartbeats)": "the cluster notices a lost host by itself",
    r"container\.(allocation|registration)\.timeout": "a job waits in the queue until there is room",
    r"application\.(group|dependency)\..*": "a role is not stopped for outliving a group; see --time-limit",
    r".*\.max-(instances|total-.*)": "the virtual cluster sets the limits",
    r"(am|history|keytab|portal|https?|secret|yarn)\..*|.*-conf-path|application\.security\..*": "it is for Hadoop",
}
NO_COMMAND = "There is no program to run. Name it with --executes, or put the command after --."
# Horovod's workers find each other through a store of keys, which they reach by HTTP.
RENDEZVOUS = """\
import http.server, sys
store = {}
class Store(http.server.BaseHTTPRequestHandler):
    def answer(self, code, body=b""):
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        self.answer(200, store[self.path]) if self.path in store else self.answer(404)
    def do_PUT(self):
        store[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)
    def do_DELETE(self):
        self.answer(200)
    def log_message(self, *_):
        pass
http.server.HTTPServer.request_queue_size = 1024
http.server.HTTPServer((sys.argv[1], int(sys.argv[2])), Store).serve_forever()
"""
Value = TypeVar("Value")


def _checked(kind: Any) -> Callable[[str], Any]:
    def check(text: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(text)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(fault.get("ctx", {}).get("error") or f"{text[:60]!r} is not true or false") from None

    return check


def _count(text: str, most: int = MAX_TASKS) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,15}(\.0+)?", text) or float(text) > most:
        raise ValueError(f"{text[:60]!r} is not a whole number from 0 to {most}")
    return int(float(text))


def _milliseconds(text: str) -> int:
    """In seconds."""
    return 0 if text == "-1" else math.ceil(_count(text, native.TEN_YEARS * 1000) / 1000)


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pairs(settings: list[str]) -> dict[str, str]:
    return {native.variable_name(name): value for name, _, value in (it.partition("=") for it in settings)}


class Properties:
    """The file's, under those of --conf. Remembers which were asked for, so that the rest can be reported."""

    def __init__(self, source: Source, conf: list[str]) -> None:
        self._source, self._values = source, dict(source.content)
        self._from_flags: set[str] = set()
        self._asked: set[str] = set()
        for setting in conf:
            key, equals, value = (part.strip() for part in setting.partition("="))
            if not equals:
                raise InvalidJob(f"--conf {setting[:100]} has no value. Write it like tony.worker.instances=2.")
            key = key.lower()
            self._values[key] = f"{self._values[key]},{value}" if key in LISTS and key in self._values else value
            self._from_flags.add(key)

    def roles(self) -> list[str]:
        found = (re.fullmatch(r"tony\.([a-z]{1,40})\.instances", key) for key in self._values)
        return sorted(match[1] for match in found if match and match[1] not in NOT_ROLES)

    def get(self, key: str, convert: Callable[[str], Value], default: Value) -> Value:
        self._asked.add(key := f"tony.{key}")
        try:
            text = self._expanded(key)
            return convert(text) if text else default
        except ValueError as error:
            raise InvalidJob(self.describe(key, f"{key}: {str(error).rstrip('.')}.".replace("?.", "?"))) from None

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, str, default)

    def flag(self, key: str) -> bool:
        return bool(self.get(key, _checked(bool), False))

    def describe(self, key: str, message: str) -> str:
        return f"--conf: {message}" if key in self._from_flags else self._source.describe((key,), message)

    def warn(self, key: str, reason: str) -> None:
        self._source.remarks.warnings.append(self.describe(key, f"{key} is ignored: {reason}."))

    def _expanded(self, key: str) -> str:
        """Hadoop fills in ${other.property}. Any other ${NAME} is the shell's."""
        text = str(self._values.get(key, "")).strip()
        text = text[1:-1] if re.fullmatch(r'"[\w.]+"', text) else text
        for _ in range(MAX_EXPANSIONS):
            names = (match for match in re.finditer(r"\$\{([^}$ ]+)\}", text) if match[1].lower() in self._values)
            if not (found := next(names, None)):
                return text
            if len(text) > MAX_VALUE_LENGTH:
                break
            self._asked.add(found[1].lower())
            text = text[: found.start()] + self._values[found[1].lower()] + text[found.end() :]
        raise ValueError("its ${...} references never end, or expand too far")

    def report_the_rest(self) -> None:
        roles = self.roles()
        for key in [key for key, value in self._values.items() if key not in self._asked and value]:
            parts = key.split(".")
            if reason := next((it for form, it in IGNORED.items() if re.fullmatch(rf"tony\.(?:{form})", key)), None):
                if self._values[key].lower() not in ("false", "default", "-1"):
                    self.warn(key, reason)
            elif close := self._meant(parts):
                raise InvalidJob(self.describe(key, f"{key[:100]!r} is not a setting. Did you mean {close!r}?"))
            elif len(parts) == 3 and parts[2] == "instances":
                raise InvalidJob(self.describe(key, f"{parts[1][:60]!r} cannot be a role. Use only letters."))
            elif len(parts) == 3 and parts[2] in ROLE_KEYS and parts[1] not in roles:
                self.warn(key, f"there is no {parts[1]} unless tony.{parts[1]}.instances is set")
            else:
                self.warn(key, "jobkit does not know it")

    def _meant(self, parts: list[str]) -> str | None:
        """A known key that differs in one part, and only a little."""
        of_this_role = [f"tony.{parts[1]}.{name}" for name in ROLE_KEYS] if len(parts) == 3 else []
        for known in (*sorted(self._asked), *of_this_role):
            pairs = [pair for pair in zip(parts, known.split("."), strict=False) if pair[0] != pair[1]]
            if len(pairs) == 1 and len(parts) == known.count(".") + 1 and closest(pairs[0][0], [pairs[0][1]], 0.75):
                return known
        return None


def translate(source: Source, request: Request) -> NativeJob:
    given = request.extra
    properties = Properties(source, given.get("conf", []))
    choices = one_of("tensorflow", "pytorch", "horovod", "mxnet", "standalone")
    framework = properties.get("application.framework", _checked(Annotated[str, choices]), "tensorflow")
    mode = properties.get("application.distributed-mode", _checked(Annotated[str, one_of("GANG", "FCFS")]), "GANG")
    log_dir = properties.text("application.tensorboard-log-dir")
    log_dir = given.get("sidecar_tensorboard_log_dir", log_dir)
    limits = ("application.timeout", "task.executor.execution-timeout-ms", "worker.timeout")
    roles = _roles(source, properties, request)
    helpers = _helpers(roles, framework, log_dir, _interpreter(given) or "python3")
    settings = {
        "name": properties.text("application.name", "TensorFlowApplication"),
        "conventions": [],
        "build": False,
        "gang": None if mode == "GANG" else False,
        "retries": properties.get("am.retry-count", _count, 0) or None,
        "timeLimit": min(filter(None, [properties.get(key, _milliseconds, 0) for key in limits]), default=None),
        "env": _environment(properties, given) or None,
        "roles": roles,
        **_files(source, properties, request, list(roles)),
    }
    job = native.assemble(source, settings, request.flags)
    settled = {name: role for name, role in (job.roles or {}).items() if role}
    for name, command in helpers.items():
        settled[name].command = command
    _set_outcome(source, properties, settled, helpers)
    _set_variables(source, properties, job, settled, framework, mode)
    if "tensorboard" in settled and log_dir:
        settled["tensorboard"].env = {"TB_LOG_DIR": log_dir} | (settled["tensorboard"].env or {})
    if "hdfs_classpath" in given:
        source.remarks.warnings.append("--hdfs_classpath is ignored: it is for Hadoop.")
    properties.report_the_rest()
    return job


def _interpreter(given: Json) -> str:
    """The zip is unpacked into venv/, so one with a top folder venv/ has venv/venv/bin/python."""
    path = given.get("python_binary_path", "")
    return f"venv/{path}" if path and given.get("python_venv") and not path.startswith("/") else str(path)


def _command(properties: Properties, given: Json) -> str:
    in_file, interpreter = properties.text("containers.command"), _interpreter(given)
    if not given.get("executes"):
        for flag in given.keys() & {"task_params"}:
            raise InvalidJob(f"--{flag} is for the program that --executes names. Give that too.")
        return in_file
    command = " ".join(filter(None, [interpreter, given["executes"], given.get("task_params")]))
    if not interpreter and (script := re.match(r"[\w.][\w.-]*/[\w./-]+(?!\S)", command)):
        return f"chmod +x {script[0]} 2>/dev/null\n{command}"
    return command


def _roles(source: Source, properties: Properties, request: Request) -> Json:
    shared, roles = _command(properties, request.extra), {}
    docker, shared_image = properties.flag("docker.enabled"), properties.text("docker.containers.image")
    for name in properties.roles():
        replicas = properties.get(f"{name}.instances", _count, 0)
        command = properties.text(f"{name}.command", shared)
        image = properties.text(f"docker.{name}.image", shared_image)
        role = {
            "replicas": replicas,
            "cpus": properties.get(f"{name}.vcores", units.cpus, "1"),
            "memory": properties.get(f"{name}.memory", lambda text: units.mebibytes(text, MEBIBYTES), "2048Mi"),
            "gpus": properties.get(f"{name}.gpus", _count, 0) or None,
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
            if (
                key.count(".") == 2
                and not key.endswith(".instances")
                and closest(key.split(".")[2], ["instances"], 0.75)
            ):
                meant = key.rpartition(".")[0] + ".instances"
                raise source.error((key,), f"{key[:100]!r} is not a setting. Did you mean {meant[:100]!r}?")
        raise source.error((), "the job has no tasks. Set tony.worker.instances to 1 or more.")
    return roles


def _helpers(roles: Json, framework: str, log_dir: str, python: str) -> dict[str, list[str]]:
    """Adds the roles that TonY itself supplies, and returns their commands."""
    commands = {}
    if log_dir and "tensorboard" not in roles:
        commands["tensorboard"] = f'{python} -m tensorboard.main --logdir "$TB_LOG_DIR" --port $TB_PORT --host 0.0.0.0'
    if framework == "horovod" and "driver" not in roles:
        commands["driver"] = f"{python} -c {shlex.quote(RENDEZVOUS)} 0.0.0.0 {PORT}"
    image = next(iter(roles.values()))["image"]
    for name in commands:
        roles[name] = {"replicas": 1, "cpus": "2" if name == "tensorboard" else "1", "memory": "2048Mi", "image": image}
    return {name: ["bash", "-c", command] for name, command in commands.items()}


def _environment(properties: Properties, given: Json) -> dict[str, str]:
    environment: dict[str, str] = {}
    for key, flag in (("containers.envs", "container_env"), ("execution.envs", "shell_env")):
        environment |= properties.get(key, lambda text: _pairs(_listed(text)), environment)
        try:
            environment |= _pairs(given.get(flag, []))
        except ValueError as error:
            raise InvalidJob(f"--{flag}: {error}.") from None
    return environment


def _files(source: Source, properties: Properties, request: Request, roles: list[str]) -> Json:
    given = request.extra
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
    for resource in [
        item for owner in ("containers", *roles) for item in _listed(properties.text(f"{owner}.resources"))
    ]:
        name, _, new_name = re.sub("(?i)#archive$", "", resource).partition("::")
        if (path := local(name)) and os.path.isdir(path):
            for file in filter(Path.is_file, sorted(path.iterdir())):
                place("files", file.name, file)
        elif path:
            place("archives" if resource.lower().endswith("#archive") else "files", new_name or path.name, path)

    code = local(given["src_dir"]) if given.get("src_dir") else request.code
    program = given.get("executes", "")
    with suppress(IndexError):
        if not code and not given.get("src_dir") and os.path.isfile(request.folder / program.split()[0]):
            code = None if program.startswith("/") else request.folder
    if not any(placed.values()) or "venv" in placed["archives"]:
        note_missing_scripts(program, code, source.remarks)
    return {"code": str(code.absolute()) if code else "false", **{kind: it or None for kind, it in placed.items()}}


def _chief(roles: dict[str, Role]) -> str | None:
    return next((name for name in ("chief", "worker") if name in roles), None)


def _set_outcome(source: Source, properties: Properties, roles: dict[str, Role], helpers: Json) -> None:
    def role_list(key: str, default: str) -> list[str]:
        return _listed(properties.text(f"application.{key}", default).lower())

    untracked = [*role_list("untracked.jobtypes", "ps"), *helpers.keys() - {"tensorboard"}]
    sidecars = [*role_list("sidecar.jobtypes", "tensorboard"), *helpers.keys() & {"tensorboard"}]
    fatal = [*untracked, *role_list("stop-on-failure-jobtypes", "ps")]
    strict = properties.flag("application.fail-on-worker-failure-enabled")
    for name, role in roles.items():
        if name in (*untracked, *sidecars):
            role.awaited = False
        if name in sidecars or not (name in fatal or strict):
            role.max_failed = role.replicas
            role.fail_with_first = name == _chief(roles) or None
    if all(role.awaited is False for role in roles.values()):
        raise source.error(("tony.application.untracked.jobtypes",), "no role is tracked, so the job could never end.")


def _set_variables(
    source: Source, properties: Properties, job: NativeJob, roles: dict[str, Role], framework: str, mode: str
) -> None:
    tracked = "{{" + " + ".join(f"{name}.count" for name, role in roles.items() if role.awaited is not False) + "}}"
    shared = {"TASK_INDEX": "{{index}}", "TASK_NUM": tracked, "JOB_ID": "{{id}}", "DISTRIBUTED_MODE": mode}
    shared |= dict.fromkeys(("SESSION_ID", "ATTEMPT_NUMBER"), "{{retries}}")
    needed = {"pytorch": "worker", "horovod": "worker", "mxnet": "scheduler"}.get(framework)
    if needed and needed not in roles:
        raise source.error(("tony.application.framework",), f"a {framework} job needs tony.{needed}.instances.")
    if (
        framework == "standalone"
        and sum(role.replicas or 1 for name, role in roles.items() if name != "tensorboard") > 1
    ):
        raise source.error(("tony.application.framework",), "a standalone job has exactly one task.")
    if framework == "horovod" or (framework == "tensorflow" and mode == "GANG"):
        shared["CLUSTER_SPEC"] = _cluster(list(roles))
    if framework == "pytorch":
        shared |= {"INIT_METHOD": f"tcp://{{{{worker-0.host}}}}:{PORT}", "RANK": "{{index}}", "WORLD": tracked}
    if framework == "mxnet":
        shared |= {"DMLC_PS_ROOT_URI": "{{scheduler-0.ip}}", "DMLC_PS_ROOT_PORT": str(PORT), "DMLC_LOCAL": "0"}
        for name in ("server", "worker"):
            shared[f"DMLC_NUM_{name.upper()}"] = f"{{{{{name}.count}}}}" if name in roles else "0"
    job.variables = {name: Variable(value=value) for name, value in shared.items()}
    properties.flag("horovod.driver.mode.debug")
    for name, role in roles.items():
        own = {"JOB_NAME": name} | ({"DMLC_ROLE": name} if framework == "mxnet" else {})
        if framework == "tensorflow" and mode == "GANG":
            listed = [other for other in roles if other != "tensorboard" and (other != "evaluator" or other == name)]
            own["TF_CONFIG"] = '{"cluster":' + _cluster(listed) + ',"task":{"type":"' + name + '","index":{{index}}}}'
        if framework == "horovod" and name == "worker":
            own |= _horovod(source, roles["driver"])
        role.variables = {variable: Variable(value=value) for variable, value in own.items()}
    for owner, variable, value in (
        (_chief(roles), "IS_CHIEF", "true"),
        ("tensorboard" if "tensorboard" in roles else _chief(roles), "TB_PORT", str(TENSORBOARD_PORT)),
    ):
        if owner and (variables := roles[owner].variables):
            variables[variable] = Variable.model_validate({"value": value, "onlyIndex": 0})


def _cluster(roles: list[str]) -> str:
    return "{" + ",".join(f'"{name}":[{{{{each {name}}}}}"{{{{host}}}}:{PORT}"{{{{end}}}}]' for name in roles) + "}"


def _horovod(source: Source, driver: Role) -> dict[str, str]:
    """Each task has its own address and GPUs, so to Horovod it is a host with one slot."""
    command, port = (driver.command or [""])[-1], str(PORT)
    if shlex.quote(RENDEZVOUS) not in command:
        port = found[1] if (found := re.search(r"\s(?:-p|--port)[ =]([0-9]{2,5})\b", command)) else port
        source.warn(("tony.driver.command",), f"the driver's output is not read: workers look for it on port {port}.")
    values = {
        **dict.fromkeys(("RANK", "CROSS_RANK"), "{{index}}"),
        **dict.fromkeys(("SIZE", "CROSS_SIZE"), "{{worker.count}}"),
        **dict.fromkeys(("CONTROLLER", "CPU_OPERATIONS"), "gloo"),
        "LOCAL_RANK": "0",
        "LOCAL_SIZE": "1",
        "HOSTNAME": "{{host}}",
        "GLOO_RENDEZVOUS_ADDR": "{{driver-0.host}}",
        "GLOO_RENDEZVOUS_PORT": port,
        "GLOO_TIMEOUT_SECONDS": "2000",
    }
    return {f"HOROVOD_{name}": value for name, value in values.items()}
