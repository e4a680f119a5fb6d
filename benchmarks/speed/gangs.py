"""From the first submit until the last pod is bound, on a bare control plane."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Ratio, Result, in_turns
from jobkit.model import Json, jobs_path
from tests.api.control_plane import NAMESPACE, PODS, ControlPlane
from tests.support import eventually

NODES, TASKS, GPUS = 100, 4, 2
_runs = count()


def _time(plane: ControlPlane, path: str, make: Callable[[str, int, int], Json], gangs: int) -> float:
    run = next(_runs)
    jobs = [make(f"run{run}-{number}", TASKS, GPUS) for number in range(gangs)]
    bare.until_quiet(plane.api_server.pid, plane.scheduler.pid)
    bindings, bound = bare.events(plane.api, PODS, fieldSelector="spec.nodeName!="), set()
    with ThreadPoolExecutor(bare.CLIENTS) as clients:
        began = time.monotonic()
        submitted = [clients.submit(plane.api.call, "POST", path, job) for job in jobs]
        for event in bindings:
            bound.add(event["object"]["metadata"]["name"])
            if len(bound) == gangs * TASKS:
                break
        seconds = time.monotonic() - began
    for each in submitted:
        each.result()
    _clear(plane, path)
    return seconds


def _clear(plane: ControlPlane, path: str) -> None:
    def pods_are_gone() -> bool:
        return not plane.api.call("DELETE", PODS, gracePeriodSeconds="0")["items"]

    plane.api.call("DELETE", path, propagationPolicy="Background")
    eventually(pods_are_gone, "the pods to go", pause=0.3)
    plane.api.call("DELETE", f"/api/v1/namespaces/{NAMESPACE}/services", labelSelector="jobkit.dev/job")


def measure() -> Iterator[Result]:
    with bare.control_plane(NODES) as plane:
        bare.start_stock_controllers(plane)
        ours = partial(_time, plane, jobs_path(NAMESPACE), bare.training_job)
        stock = partial(_time, plane, bare.STOCK_JOBS, bare.indexed_job)
        yield Ratio("One gang, until bound", *in_turns(15, partial(ours, 1), partial(stock, 1)), 1.15)
        yield Ratio("100 gangs, until bound", *in_turns(5, partial(ours, 100), partial(stock, 100)), 1.15)
