"""The CPUs and memory that come with a GPU, for tasks that name no size of their own."""

import math
from collections.abc import Iterable

from jobkit.model import GPU
from jobkit.model.job import Job
from jobkit.model.layout import Layout
from jobkit.model.quantities import container_requests
from jobkit.model.shapes import LEAST, pod_requests
from jobkit_platform.scheduler.placement.needs import UNIT
from jobkit_platform.scheduler.placement.pool import Host

RESOURCES = ("cpu", "memory")
# The part of a node that is left to the system's pods and to tasks without GPUs, at least and at most.
LEAST_KEPT, MOST_KEPT = 0.1, 0.5
# SKU -> resource -> the amount for each GPU.
Rates = dict[str, dict[str, float]]


def rates(layout: Layout, empty_hosts: Iterable[Host]) -> Rates:
    """Return what the smallest node of each SKU has for a GPU. The hosts hold only the pods that are not ours."""
    found: Rates = {}
    for host in (host for host in empty_hosts if host.node.capacity):
        gpus = sum(count * layout.skus[name].gpu for name, count in host.leaves.items())
        for name in (name for name in host.leaves if layout.skus[name].gpu):
            sku, rate = layout.skus[name], found.setdefault(name, {})
            for resource, stated in zip(RESOURCES, (sku.cpu, sku.memory), strict=True):
                whole = host.node.capacity.get(resource, 0)
                room = min(whole * (1 - LEAST_KEPT), max(host.free.get(resource, 0), whole * (1 - MOST_KEPT)))
                rate[resource] = min(rate.get(resource, math.inf), room / UNIT / gpus, stated / sku.gpu or math.inf)
    return found


def shares(job: Job, rates_by_sku: Rates, owned_skus: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return status.shares: for each role and resource, the amount that each task gets."""
    asked = {name: pod_requests(role.pod) for name, role in job.roles.items()}
    without_gpus = [name for name in asked if not asked[name].get(GPU)]
    tasks_without = sum(job.roles[name].replicas for name in without_gpus)
    tasks_with = sum(role.replicas for role in job.roles.values()) - tasks_without
    found: dict[str, dict[str, str]] = {}
    for name, role in job.roles.items():
        skus = [role.sku] if role.sku else rates_by_sku if job.spec.priority < 0 else owned_skus
        choices = [rates_by_sku[sku] for sku in skus if sku in rates_by_sku]
        for resource in role.share if choices and name not in without_gpus else ():
            own = float(container_requests(role.main).get(resource, 0))
            whole = float(asked[name][GPU]) * min(rate[resource] for rate in choices)
            # The task's sidecars, and the job's own tasks without GPUs, must still fit beside it.
            largest = max((float(asked[other].get(resource, 0)) for other in without_gpus), default=0)
            beside = float(asked[name].get(resource, 0)) - own + largest * math.ceil(tasks_without / tasks_with)
            amount = max(whole - beside, own if own > LEAST[resource] else min(whole, LEAST[resource]))
            found.setdefault(name, {})[resource] = _quantity(resource, amount)
    return found


def _quantity(resource: str, amount: float) -> str:
    return f"{max(1, int(amount * 1000))}m" if resource == "cpu" else f"{max(1, int(amount) >> 20)}Mi"
