"""Puts a job in the terms of `placement`: what it asks for, and what its status says that it holds."""

import math

from jobkit.model.job import Job, sized
from jobkit.model.quantities import seconds
from jobkit.model.spec import RoleSpec
from jobkit.model.status import PLACED, JobStatus, TaskState
from jobkit_platform.scheduler.lifecycle import grace
from jobkit_platform.scheduler.placement.holdings import Occupancy, PlacedTask
from jobkit_platform.scheduler.placement.needs import Demand, Group, Terms, pod_amounts


def terms(job: Job) -> Terms:
    spec = job.spec
    idle = job.status.yields and spec.priority >= 0
    priority = -1 if idle else spec.priority
    return Terms(job.uid, spec.virtual_cluster, job.user, priority, spec.preempt, spec.lazy_preemption, idle)


def _demand(role: RoleSpec, least: int, most: int) -> Demand:
    pod, sku, pin = role.pod, role.sku or "", role.pinned_cell or ""
    return Demand(role.name, least, most, pod_amounts(pod), pod, not role.gang, sku, pin)


def groups(job: Job, status: JobStatus) -> list[Group]:
    """Return what has yet to be placed."""
    found: dict[str, Group] = {}
    for name, role in job.roles.items():
        count = role.replicas
        if status.phase in PLACED:
            count = sum(task.role == name and task.state == TaskState.WAITING for task in status.tasks)
        if count:
            least = (role.min_replicas or count) if role.gang else 1
            demand = _demand(sized(role, status), least, count)
            found.setdefault(role.group if role.gang else f"/{name}", []).append(demand)
    # Those with GPUs come first, so that the others can go beside them.
    return sorted(found.values(), key=lambda group: not any(demand.gpus for demand in group))


def longest_stay(job: Job, status: JobStatus) -> float:
    """Return the most seconds from the start of the next or current attempt until its pods are gone."""
    limit = job.spec.time_limit_seconds or math.inf
    return float(max(0, limit - status.run_seconds) + grace.promised(job.spec, status))


def record(job: Job) -> Occupancy:
    if not (tasks := job.status.live_tasks):
        return Occupancy(terms(job), [])
    demands = {name: _demand(sized(role, job.status), 1, 1) for name, role in job.roles.items()}
    cells = job.status.allocation.cells if job.status.allocation else {}
    addresses = {(role, node): iter(found) for role, nodes in cells.items() for node, found in nodes.items()}
    held = [
        PlacedTask(demands[task.role], task.node, next(addresses.get((task.role, task.node), iter(())), ""))
        for task in tasks
    ]
    since = seconds(job.status.attempts[-1].started_at)
    return Occupancy(terms(job), held, since, since + longest_stay(job, job.status), bool(job.status.stopping))
