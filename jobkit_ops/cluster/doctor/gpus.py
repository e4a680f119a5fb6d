"""Runs a sum on each GPU that is free, and then an all-reduce among those that passed."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jobkit.client import Client
from jobkit.errors import JobkitError, TimedOut
from jobkit.model import API_VERSION, GPU, KIND, Json
from jobkit.model.job import literal
from jobkit.model.shapes import pod_requests
from jobkit.model.spec import MAX_ROLES, JobSpec, RoleSpec
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit_ops.cluster.doctor import kubernetes
from jobkit_ops.cluster.doctor.findings import REPAIR, Finding, Level, Problem, findings_of
from jobkit_ops.cluster.doctor.gang import QUEUE_SECONDS, pod_on
from jobkit_ops.cluster.doctor.gpu_results import BUSY, Run, all_reduce_finding, sum_problems

PROGRAM = Path(__file__).with_name("gpu_program.py")
LAUNCHERS = {"sum": [], "all-reduce": ["python", "-m", "torch.distributed.run", "--no-python"]}
# A host may first have to pull several GB.
RUN_SECONDS = 1800


def examine(client: Client, nodes: dict[str, Json], device: str = "cuda") -> list[Finding]:
    """`nodes` are those with real GPUs. With the device `cpu`, the same jobs run on processors, through Gloo."""
    try:
        free = _free_gpus(client, nodes)
        with ExitStack() as jobs:
            names = {host: jobs.enter_context(_job(client, "sum", {host: free[host]}, device)) for host in free}
            runs = {host: _outcome(client, name) for host, name in names.items()}
        problems = [it for host, run in runs.items() for it in sum_problems(host, free[host], run)]
        sound = {host: count for host, count in free.items() if host not in (it.host for it in problems)}
        found = findings_of("cuda", problems, f"Each of {sum(free.values())} GPUs got a sum right.") if free else []
        found += findings_of("cuda", busy, "") if (busy := list(_untried(nodes, free))) else []
        for gpus in _gangs(sound):
            with _job(client, "all-reduce", gpus, device) as name:
                have_infiniband = all(kubernetes.offers_infiniband(nodes[host]) for host in gpus)
                found.append(all_reduce_finding(gpus, _outcome(client, name), have_infiniband))
    except JobkitError as error:
        return [Finding("cuda", Level.FAULT, f"It could not be tried: {error}", REPAIR)]
    return found


def _free_gpus(client: Client, nodes: dict[str, Json]) -> dict[str, int]:
    free = Counter({host: kubernetes.advertised_gpus(it) for host, it in nodes.items() if kubernetes.takes_jobs(it)})
    live = client.api.call("GET", "/api/v1/pods", fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
    for pod in live["items"]:
        free[pod["spec"].get("nodeName")] -= int(pod_requests(pod["spec"]).get(GPU, 0))
    return dict(+free)


def _untried(nodes: dict[str, Json], free: dict[str, int]) -> Iterator[Problem]:
    for host, node in nodes.items():
        if not kubernetes.takes_jobs(node):
            fix = "Undrain it, or for an elastic host, try its GPUs with an elastic job."
            yield Problem("Its GPUs were not tried, because it takes no ordinary jobs.", fix, host, Level.WARNING)
        elif held := kubernetes.advertised_gpus(node) - free.get(host, 0):
            yield Problem(f"{held} of its GPUs were not tried, because jobs hold them.", BUSY, host, Level.WARNING)


def _gangs(gpus: dict[str, int]) -> list[dict[str, int]]:
    """Each host is a role, and a job has only so many. The hosts are dealt out evenly, so that none is left alone."""
    hosts, count = sorted(gpus), -(-len(gpus) // MAX_ROLES)
    return [{host: gpus[host] for host in hosts[first::count]} for first in range(count) if sum(gpus.values()) > 1]


def _role(number: int, host: str, gpus: int, command: list[str]) -> RoleSpec:
    container = {
        "name": "main",
        "command": list(map(literal, command)),
        "env": [{"name": "NCCL_DEBUG", "value": "INFO"}],
        "resources": {"requests": {"cpu": "100m", "memory": f"{512 * gpus}Mi"}, "limits": {GPU: str(gpus)}},
    }
    return RoleSpec(f"host{number}", {"spec": pod_on(host, container)})


@contextmanager
def _job(client: Client, step: str, gpus: dict[str, int], device: str) -> Iterator[str]:
    """The job names no image, so it tries the one that users' GPU jobs get."""
    name = f"doctor-{step}-{secrets.token_hex(3)}"
    command = [*LAUNCHERS[step], "python", "-c", PROGRAM.read_text(), step, device]
    spec = JobSpec(
        roles=[_role(number, host, count, command) for number, (host, count) in enumerate(gpus.items())],
        # As a borrower it takes nobody's place, and gives way to any job that wants the GPUs.
        priority=-1,
        preempt=False,
        halt_grace_seconds=1,
        # These remove the job even if the doctor is killed.
        time_limit_seconds=RUN_SECONDS,
        ttl_seconds_after_finished=2 * RUN_SECONDS,
    )
    resource = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec.to_json()}
    try:
        client.submit(Submission(resource))
        yield name
    finally:
        with suppress(JobkitError):
            client.remove(name, force=True, purge=True)


def _outcome(client: Client, name: str) -> Run:
    deadline = time.monotonic() + RUN_SECONDS + QUEUE_SECONDS
    while time.monotonic() < deadline:
        with suppress(TimedOut):
            client.wait(name, timeout=QUEUE_SECONDS)
        if (job := client.get(name)).phase == Phase.QUEUED:
            return Run(gave_way=job.status.message)
        if job.finished:
            lines = client.logs(name, attempt=job.status.attempt) if job.status.attempt else ()
            failure = "" if job.phase == Phase.SUCCEEDED else job.status.message
            return Run("\n".join(line.text for line in lines), failure)
    return Run(failure=f"It had not ended after {RUN_SECONDS} s.")
