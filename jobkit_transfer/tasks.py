"""Reaches a job's tasks through their pods: to run a command in one, or to forward one of its ports."""

import time

from jobkit.api import Api
from jobkit.errors import Conflict, InvalidJob
from jobkit.model import INDEX_LABEL, ROLE_LABEL, Json
from jobkit.model.job import Job
from jobkit.model.status import LIVE, TaskState, TaskStatus
from jobkit.model.volume import SUPERVISOR

# A task's first lines can be in its log some seconds before its kubelet says that it runs.
START_SECONDS, POLL_SECONDS = 10, 0.25


def pods_of(api: Api, job: Job, **query: str) -> list[Json]:
    return list(api.call("GET", f"{api.namespace_path}/pods", None, labelSelector=job.pod_selector, **query)["items"])


def running_tasks(api: Api, job: Job, task: str | None) -> list[tuple[TaskStatus, Json]]:
    """Return the running tasks of that name or role, with their pods. A pod is ahead of its job's status."""
    if job.spec.array:
        raise InvalidJob(f"{job.name} is an array. Name one of its elements, as in {job.name}.INDEX.")
    live = _live(job, task)
    pods = {task_of(pod): pod for pod in pods_of(api, job)} if live else {}
    found = [(it, pods[it.name]) for it in live if it.name in pods]
    return [(it, pod) for it, pod in found if it.state == TaskState.RUNNING or _runs(pod)]


def _runs(pod: Json) -> bool:
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def running_pod(api: Api, job: Job, task: str | None) -> Json:
    """Return the pod of a running task. A role's name means its first task, and None the job's first."""
    is_starting = any(it.state == TaskState.PENDING and not it.reason for it in _live(job, task))
    deadline = time.monotonic() + START_SECONDS * is_starting
    while not (found := running_tasks(api, job, task)):
        if time.monotonic() >= deadline:
            names = ", ".join([each.name for each in job.status.tasks if each.state == TaskState.RUNNING][:8])
            state = f"Its running tasks are {names}" if names else f"It is {job.phase}"
            raise Conflict(f"{job.title} has no running task{f' {task}' if task else ''}. {state}.")
        time.sleep(POLL_SECONDS)
    return found[0][1]


def _live(job: Job, task: str | None) -> list[TaskStatus]:
    return [it for it in job.status.tasks if it.state in LIVE and task in (None, it.name, it.role)]


def execute(api: Api, job: Job, task: str | None, command: list[str]) -> int:
    from jobkit_transfer.terminal import run_in_pod

    pod = running_pod(api, job, task)
    container = pod["spec"]["containers"][0]["name"]
    return run_in_pod(api, pod["metadata"]["name"], container, [*SUPERVISOR, "enter", *command])


def start_notices(api: Api, job: Job) -> dict[str, str]:
    """Return the message of each pending pod's latest event, by the name of its task."""
    pending = {it["metadata"]["name"]: task_of(it) for it in pods_of(api, job) if it["status"]["phase"] == "Pending"}
    events = api.call("GET", f"{api.namespace_path}/events")["items"] if pending else []
    events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
    return {pending[name]: it["message"] for it in events if (name := it["involvedObject"].get("name")) in pending}


def choose_port(job: Job, port: int | None, task: str | None) -> tuple[int, str]:
    """Return the port to forward, which the job must declare, and the task or role that has it."""
    roles = {
        declared["containerPort"]: role.name
        for role in reversed(job.spec.roles)
        for container in role.pod["containers"]
        for declared in container.get("ports", [])
        if not task or task.rpartition("-")[0] == role.name
    }
    if not roles:
        raise InvalidJob(f"{task or job.name} declares no port. List them under `ports` in its job file.")
    if port not in roles and (port or len(roles) > 1):
        raise InvalidJob(f"{job.name} declares the ports {', '.join(map(str, sorted(roles)))}. Choose with --port.")
    port = port or next(iter(roles))
    return port, task or roles[port]


def task_of(pod: Json) -> str:
    labels = pod["metadata"]["labels"]
    return f"{labels[ROLE_LABEL]}-{labels[INDEX_LABEL]}"
