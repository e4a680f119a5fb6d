"""Makes the variables by which TonY's tasks find each other, for each framework."""

import re
import shlex

from jobkit_formats.native import NativeJob, Role, Variable, addresses
from jobkit_formats.schema import Source
from jobkit_formats.tony.properties import Properties

PORT, TENSORBOARD_PORT = 2222, 6006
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


def chief(roles: dict[str, Role]) -> str | None:
    return next((name for name in ("chief", "worker") if name in roles), None)


def set_variables(
    source: Source, properties: Properties, job: NativeJob, roles: dict[str, Role], framework: str, mode: str
) -> None:
    counts = (f"{name}.count" for name, role in roles.items() if role.given("awaited") is not False)
    tracked = "{{" + " + ".join(counts) + "}}"
    shared = {"TASK_INDEX": "{{index}}", "TASK_NUM": tracked, "JOB_ID": "{{id}}", "DISTRIBUTED_MODE": mode}
    shared |= dict.fromkeys(("SESSION_ID", "ATTEMPT_NUMBER"), "{{retries}}")
    needed = {"pytorch": "worker", "horovod": "worker", "mxnet": "scheduler"}.get(framework)
    if needed and needed not in roles:
        raise source.error(("tony.application.framework",), f"a {framework} job needs tony.{needed}.instances.")
    tasks = sum(role.replicas or 1 for name, role in roles.items() if name != "tensorboard")
    if framework == "standalone" and tasks > 1:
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
        (chief(roles), "IS_CHIEF", "true"),
        ("tensorboard" if "tensorboard" in roles else chief(roles), "TB_PORT", str(TENSORBOARD_PORT)),
    ):
        if owner and (variables := roles[owner].variables):
            variables[variable] = Variable.model_validate({"value": value, "onlyIndex": 0})


def _cluster(roles: list[str]) -> str:
    return "{" + ",".join(addresses(name, PORT) for name in roles) + "}"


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
