"""Upstream's allocator, kept to the elastic nodes. It says why a job cannot fit, and no job's data can stop it."""

import asyncio
import logging
import math
from contextlib import suppress
from typing import Any

from adaptdl_sched import allocator as upstream
from adaptdl_sched.policy.pollux import PolluxPolicy
from adaptdl_sched.utils import patch_job_status

from jobkit.model import GPU, Json, elastic
from jobkit.model.quantities import Size
from jobkit_platform.adaptdl.api import ALL_JOBS, connect, follow, survive
from jobkit_platform.adaptdl.replicas import with_requests

log = logging.getLogger(__name__)
MAX_REPLICAS = 4096
ACTIVE = ("Pending", "Starting", "Running", "Stopping")
Key = tuple[str, str]


class FixedCluster:
    """Upstream's expander makes placeholder pods, for a cloud's autoscaler to see."""

    def fit(self, nodes: list[str]) -> None:
        pass


class Policy(PolluxPolicy):  # type: ignore[misc]
    def _desired_nodes(self, utilities: object, values: object, nodes: dict[str, Any]) -> int:
        """Upstream leaves nodes empty for that autoscaler to remove, even while a job waits."""
        return len(nodes)


class Allocator(upstream.AdaptDLAllocator):  # type: ignore[misc]
    def __init__(self, interval: float) -> None:
        super().__init__(FixedCluster())
        self._api, self._policy = connect(), Policy()
        accepts = upstream.allowed_taints
        upstream.allowed_taints = lambda taints: bool(taints) and accepts(taints)
        logging.getLogger("adaptdl_sched.policy.pollux").setLevel(logging.WARNING)
        self._interval, self._due = interval, asyncio.Event()
        self._unfit: dict[Key, str] = {}
        self._considered: set[str] = set()

    async def _allocate_one_loop(self) -> None:
        """Also call a pass early when a job begins to wait, or one leaves while another waits."""
        holds: dict[str, bool] = {}
        async for change, job in follow(self._api, ALL_JOBS):
            uid, status = job["metadata"]["uid"], job.get("status", {})
            if change == "ADDED" and job["spec"].get("preemptible", True) and status.get("phase", "Pending") in ACTIVE:
                try:
                    async with self._lock:
                        await self._allocate_one({"object": job})
                except Exception as error:
                    survive(error, f"placing {job['metadata']['name']}")
            held = holds.pop(uid, None)
            if change != "DELETED" and status.get("phase") in ACTIVE:
                holds[uid] = bool(status.get("allocation"))
            if (held is None and holds.get(uid) is False) or (held and uid not in holds and not all(holds.values())):
                self._due.set()

    async def _optimize_all_loop(self) -> None:
        while True:
            self._due.clear()
            try:
                async with self._lock:
                    self._considered.clear()
                    await self._optimize_all()
            except Exception as error:
                survive(error, "allocating")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), self._interval)

    def _get_job_info(self, job: Json) -> Any:
        """Anyone can send a job's hints, and upstream checks none of them."""
        self._considered.add(job["metadata"]["uid"])
        job["spec"]["template"] = with_requests(job["spec"]["template"])
        try:
            info = super()._get_job_info(job)
            info.max_replicas = min(int(info.max_replicas), MAX_REPLICAS)
            if all(math.isfinite(info.speedup_fn(size, size)) for size in (1, min(2, info.max_replicas))):
                return info
        except Exception as error:
            log.warning("%s has unusable hints: %r", job["metadata"]["name"], error)
        return super()._get_job_info({**job, "status": {}})

    def _allocate(self, jobs: dict[Key, Any], nodes: dict[str, Any], previous: dict[Key, Any], template: Any) -> Any:
        self._unfit = {key: reason for key, job in jobs.items() if (reason := why_unfit(job, nodes))}
        jobs = {key: job for key, job in jobs.items() if key not in self._unfit}
        previous = {key: allocation for key, allocation in previous.items() if key in jobs}
        try:
            return super()._allocate(jobs, nodes, previous, template)
        except Exception:
            log.exception("Allocating without the jobs' hints")
            self._policy = Policy()
            for job in jobs.values():
                job.speedup_fn = lambda _, replicas: replicas
            return super()._allocate(jobs, nodes, previous, template)

    async def _update_allocations(self, allocations: dict[Key, Any]) -> None:
        """A pass takes seconds. Upstream would apply it also to a job that has since come or stopped."""
        for job in (await self._api.call("GET", ALL_JOBS))["items"]:
            key, status = (job["metadata"]["namespace"], job["metadata"]["name"]), job.get("status", {})
            if job["metadata"]["uid"] in self._considered and status.get("phase") in ACTIVE:
                wanted = {"allocation": list(allocations.get(key, [])) or None, "unfit": self._unfit.get(key)}
                if any((status.get(field) or None) != value for field, value in wanted.items()):
                    await patch_job_status(self._objs_api, *key, {"status": wanted})


def why_unfit(job: Any, nodes: dict[str, Any]) -> str | None:
    """Return why the job would not fit, even with no other elastic job there."""

    def size(amounts: dict[str, int]) -> Size:
        return Size(amounts.get(GPU, 0), amounts.get("cpu", 0) / 1000, amounts.get("memory", 0))

    if not nodes:
        return f"No elastic node is usable: each is down, drained, or has a taint beside {elastic.TAINT['key']}."
    rooms = [node.resources for node in nodes.values()]
    if lacking := [name for name in job.resources if not any(name in room for room in rooms)]:
        return f"No elastic node has any {lacking[0]}. Submit it without."
    most = sum(min(room.get(name, 0) // amount for name, amount in job.resources.items()) for room in rooms)
    if not most:
        largest = max(map(size, rooms))
        return f"A replica needs {size(job.resources)}, and the largest elastic node has {largest}. Ask for less."
    if most < job.min_replicas:
        return f"It needs {job.min_replicas} replicas, and the elastic nodes hold {most} of that size. Ask for fewer."
    return None
