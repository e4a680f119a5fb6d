"""A job in the terms of `placement`: what it asks for, and what its status says that it holds."""

import math

from jobkit.model import Json
from jobkit.model.job import Job, sized
from jobkit.model.quantities import seconds
from jobkit.model.status import PLACED
from jobkit_platform.scheduler.lifecycle import grace
from jobkit_platform.scheduler.lifecycle.tasks import LIVE, State
from jobkit_platform.scheduler.placement.holdings import Record, Task
from jobkit_platform.scheduler.placement.needs import Demand, Group, Terms, pod_amounts


def terms(job: Job) -> Terms:
    spec, user = job.spec, job.namespace.removeprefix("user-")
    return Terms(job.uid, spec["virtualCluster"], user, spec["priority"], spec["preempt"], spec["lazyPreemption"])


def _demand(role: Json, least: int, most: int) -> Demand:
    pod, sku, pin = role["template"]["spec"], role.get("sku", ""), role.get("pinnedCell", "")
    return Demand(role["name"], least, most, pod_amounts(pod), pod, not role["gang"], sku, pin)


def groups(job: Job, status: Json) -> list[Group]:
    """What has yet to be placed."""
    found: dict[str, Group] = {}
    for name, role in job.roles.items():
        count = role["replicas"]
        if status["phase"] in PLACED:
            count = sum(task["role"] == name and task["state"] == State.WAITING for task in status["tasks"])
        if count:
            least = int(role.get("minReplicas") or count) if role["gang"] else 1
            demand = _demand(sized(role, status), least, count)
            found.setdefault(role["group"] if role["gang"] else f"/{name}", []).append(demand)
    # Those with GPUs first, so that the others can go beside them.
    return sorted(found.values(), key=lambda group: not any(demand.gpus for demand in group))


def longest_stay(job: Job, status: Json) -> float:
    """In seconds, from the start of the next or current attempt until its pods are gone."""
    limit = job.spec.get("timeLimitSeconds", math.inf)
    return float(max(0, limit - status.get("runSeconds", 0)) + grace.promised(job.spec, status))


def live(status: Json) -> list[Json]:
    return [task for task in status.get("tasks", []) if task["state"] in LIVE] if status.get("phase") in PLACED else []


def record(job: Job) -> Record:
    if not (tasks := live(job.status)):
        return Record(terms(job), [])
    demands = {name: _demand(sized(role, job.status), 1, 1) for name, role in job.roles.items()}
    cells = job.status.get("allocation", {}).get("cells", {})
    addresses = {(role, node): iter(found) for role, nodes in cells.items() for node, found in nodes.items()}
    held = [
        Task(demands[task["role"]], task["node"], next(addresses.get((task["role"], task["node"]), iter(())), ""))
        for task in tasks
    ]
    since = seconds(job.status["attempts"][-1]["startedAt"])
    return Record(terms(job), held, since, since + longest_stay(job, job.status), "stopping" in job.status)
