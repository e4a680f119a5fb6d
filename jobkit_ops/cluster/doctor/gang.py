"""Runs a job that needs the whole cluster to work: queue, registry, volume, DNS and the network between hosts."""

import secrets
from contextlib import suppress

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import JobkitError, TimedOut
from jobkit.model import API_VERSION, KIND, SYSTEM_NAMESPACE, Json
from jobkit.model.health import TAINT
from jobkit.model.spec import JobSpec, RoleSpec
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit_ops.cluster.doctor.findings import Finding, Level

QUEUE_SECONDS, RUN_SECONDS = 20, 180
SCHEDULER = f"/apis/apps/v1/namespaces/{SYSTEM_NAMESPACE}/deployments/jobkit-scheduler"
# Each waits for the other, so the job succeeds only if a connection and a file have both crossed.
PROGRAM = """
import os, pathlib, socket, time
socket.gethostbyname("kubernetes.default")
proof = pathlib.Path(os.environ["JOBKIT_CHECKPOINT_DIR"], "proof")
if os.environ["JOBKIT_ROLE"] == "listener":
    connection = socket.create_server(("", 29500)).accept()[0]
    proof.write_text("written")
    connection.sendall(b"!")
else:
    while (caller := socket.socket()).connect_ex(("listener-0." + os.environ["JOBKIT_JOB"], 29500)):
        time.sleep(0.2)
    assert caller.recv(1) == b"!"
    os.listdir(proof.parent)
    assert proof.read_text() == "written"
"""


def platform_image(api: Api) -> str:
    return str(api.call("GET", SCHEDULER)["spec"]["template"]["spec"]["containers"][0]["image"])


def pod_on(host: str, container: Json) -> Json:
    """It may run on a node that is kept for its test."""
    return {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": host}, "tolerations": [TAINT]}


def _role(name: str, host: str, image: str) -> RoleSpec:
    resources = {"requests": {"cpu": "10m", "memory": "64Mi"}}
    container = {"name": "main", "image": image, "command": ["python", "-c", PROGRAM], "resources": resources}
    return RoleSpec(name, {"spec": pod_on(host, container)})


def examine(client: Client, hosts: list[str], image: str) -> Finding:
    """Run the job on the first and the last of `hosts`, and remove it again."""
    name, ends = f"doctor-{secrets.token_hex(3)}", [hosts[0], hosts[-1]]
    spec = JobSpec(
        roles=[_role(role, host, image) for role, host in zip(("listener", "caller"), ends, strict=True)],
        # As a borrower, it takes nobody's place.
        priority=-1,
        halt_grace_seconds=1,
        time_limit_seconds=RUN_SECONDS,
    )
    resource = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec.to_json()}
    try:
        client.submit(Submission(resource))
        return _outcome(client, name, sorted(set(ends)))
    except JobkitError as error:
        return Finding("gang", Level.FAULT, f"It could not be run: {error}", "Run `jobkit cluster up`.")
    finally:
        with suppress(JobkitError):
            client.remove(name, force=True, purge=True)


def _outcome(client: Client, name: str, hosts: list[str]) -> Finding:
    with suppress(TimedOut):
        client.wait(name, timeout=QUEUE_SECONDS)
    if not (job := client.get(name)).up_to_date:
        fix = "See `kubectl -n jobkit-system logs deploy/jobkit-scheduler`."
        return Finding("gang", Level.FAULT, "The scheduler does not answer.", fix)
    if job.phase == Phase.QUEUED:
        message = f"Not run, for lack of room: {job.status.message}"
        return Finding("gang", Level.WARNING, message, "Try again when the cluster is less busy.")
    with suppress(TimedOut):
        client.wait(name, timeout=RUN_SECONDS)
    if (job := client.get(name)).phase == Phase.SUCCEEDED:
        return Finding("gang", Level.OK, "Two tasks found each other by name, talked, and shared a file.", "", hosts)
    said = [*client.start_notices(job).values(), *(task.last_lines for task in job.status.tasks)]
    message = " ".join(" ".join([job.status.message, *said]).split())[:600]
    fix = "Run `jobkit cluster up`. If that does not help, check that no firewall drops traffic of cluster_pod_subnet."
    return Finding("gang", Level.FAULT, message, fix, hosts)
