"""A full cluster of 1,000 nodes with 10,000 jobs in its queue, beside one of a tenth the size."""

import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Amount, Ratio, Result, in_turns
from jobkit.model import Json, jobs_path
from jobkit.model.reports import CONFIG_MAPS, OVERVIEW, from_config_map
from jobkit_platform.scheduler.leadership import LEASES, NAME
from tests.api.control_plane import GUEST_NAMESPACE, NAMESPACE, PODS, ControlPlane
from tests.proxy import Proxy
from tests.support import eventually

NODES, JOBS_PER_NODE, EVENTS_PER_ROUND, IDLE_SECONDS = 1000, 10, 20, 20
JOBS = jobs_path(NAMESPACE)
_numbers = count()


class Site:
    """Every job asks for one whole node."""

    def __init__(self, plane: ControlPlane, nodes: int) -> None:
        self.plane, self.api = plane, plane.api
        self._running = [self._submit(JOBS) for _ in range(nodes)]
        queued = [jobs_path((NAMESPACE, GUEST_NAMESPACE)[number % 2]) for number in range(nodes * JOBS_PER_NODE)]
        bare.together(self._submit, queued)
        eventually(lambda: self._waiting() == len(queued), "the queue to fill", 900, pause=1)
        bare.until_quiet(plane.scheduler.pid)

    def _waiting(self) -> int:
        return int(from_config_map(self.api.call("GET", f"{CONFIG_MAPS}/{OVERVIEW}"))["waiting"])

    def _submit(self, path: str, gpus: int = 8) -> str:
        name = f"job{next(_numbers)}"
        self.api.call("POST", path, bare.training_job(name, 1, gpus))
        return name

    def time_events(self) -> tuple[float, float]:
        """A job joins the queue, and another ends and lets the next start. The wait and the CPU time for each pair."""
        jobs, pods = bare.events(self.api, jobs_path()), bare.events(self.api, "/api/v1/pods")
        began, used = time.monotonic(), bare.cpu_seconds(self.plane.scheduler.pid)
        for _ in range(EVENTS_PER_ROUND // 2):
            _await(jobs, partial(_is_queued, self._submit(JOBS)))
            self.api.call("PATCH", f"{JOBS}/{self._running.pop()}", {"spec": {"kill": True}})
            _await(pods, lambda event: event["type"] == "ADDED")
        used = bare.cpu_seconds(self.plane.scheduler.pid) - used
        return (time.monotonic() - began) / EVENTS_PER_ROUND, used / EVENTS_PER_ROUND

    def time_restart(self, how: signal.Signals, identity: str) -> float:
        """Until a job that needs no GPU has its pod."""
        pods, began = bare.events(self.api, PODS), time.monotonic()
        self.plane.scheduler.send_signal(how)
        self.plane.scheduler.wait()
        self.plane.start_scheduler(JOBKIT_IDENTITY=identity)
        return self._until_served(pods, began)

    def time_takeover(self) -> float:
        """The same, with a stand-by that runs already. The kill comes just after a renewal, which is the worst time."""
        leader = self.plane.scheduler
        self.plane.start_scheduler(JOBKIT_IDENTITY="stand-by", JOBKIT_METRICS_ADDRESS="")
        bare.until_quiet(self.plane.scheduler.pid)
        pods = bare.events(self.api, PODS)
        next(bare.events(self.api, LEASES, fieldSelector=f"metadata.name={NAME}"))
        began = time.monotonic()
        self.plane.stop(leader)
        return self._until_served(pods, began)

    def _until_served(self, pods: Iterator[Json], began: float) -> float:
        name = self._submit(JOBS, gpus=0)
        _await(pods, lambda event: event["object"]["metadata"]["name"].startswith(f"{name}-"))
        seconds = time.monotonic() - began
        bare.until_quiet(self.plane.scheduler.pid, share=0.3)
        return seconds

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.plane.scheduler.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def _await(events: Iterator[Json], wanted: Callable[[Json], bool]) -> None:
    next(filter(wanted, events))


def _is_queued(name: str, event: Json) -> bool:
    return event["object"]["metadata"]["name"] == name and "status" in event["object"]


def _idle(plane: ControlPlane) -> Iterator[Result]:
    proxy = Proxy(plane.scheduler_kubeconfig, plane.folder)
    plane.scheduler.terminate()
    plane.scheduler.wait()
    plane.start_scheduler(KUBECONFIG=proxy.kubeconfig)

    def others_in(seconds: float) -> int:
        known = len(proxy.requests)
        time.sleep(seconds)
        return sum("/leases" not in request.path for request in proxy.requests[known:])

    eventually(lambda: any(request.watch for request in proxy.requests) and not others_in(3), "it to be idle", 600)
    used = bare.cpu_seconds(plane.scheduler.pid)
    yield Amount(
        "Idle, at the smaller size: requests that are not for its lease",
        others_in(IDLE_SECONDS),
        f"in {IDLE_SECONDS} s",
        0,
    )
    yield Amount("Its CPU", (bare.cpu_seconds(plane.scheduler.pid) - used) / IDLE_SECONDS * 100, "% of a core", 1)
    plane.stop(plane.scheduler)
    proxy.close()


def _alone(site: Site, other: Site, cpu: list[float]) -> float:
    """The other scheduler is paused only briefly, so it stays the leader."""
    other.plane.scheduler.send_signal(signal.SIGSTOP)
    seconds, used = site.time_events()
    other.plane.scheduler.send_signal(signal.SIGCONT)
    cpu.append(used)
    time.sleep(1)
    return seconds


def measure() -> Iterator[Result]:
    with ExitStack() as stack:
        small, large = (Site(stack.enter_context(bare.control_plane(n)), n) for n in (NODES // 10, NODES))
        cpu: tuple[list[float], list[float]] = [], []
        waits = in_turns(8, partial(_alone, large, small, cpu[0]), partial(_alone, small, large, cpu[1]))
        yield Ratio("An event, at ten times the size", *waits, 1.5)
        yield Ratio("Its CPU time in the scheduler", cpu[0][1:], cpu[1][1:], 1.5)
        peak = large.peak_mib()
        for what, how, identity in (
            ("a new pod replaces it", signal.SIGTERM, "second"),
            ("it is killed, and restarts in its pod", signal.SIGKILL, "second"),
            ("it is killed, and a new pod waits out its lease", signal.SIGKILL, "third"),
        ):
            yield Amount(f"Serving again after {what}", large.time_restart(how, identity), "s", 15)
            peak = max(peak, large.peak_mib())
        yield Amount("Serving again after it is killed, and a stand-by takes over", large.time_takeover(), "s", 15)
        yield Amount("The scheduler's memory, at its peak", max(peak, large.peak_mib()), "MiB", 500)
        large.plane.stop()
        yield from _idle(small.plane)
