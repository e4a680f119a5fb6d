"""Users' commands at a usual size and at ten times that: in jobs, array elements, files and bytes of log."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Cost, Growth, Result
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE
from tests.lab.shell import Lab
from tests.support import PROGRAMS, run

JOBS, ELEMENTS, FILES, LOG_MB = 300, 1000, 5000, 25
FILE_BYTES, FILES_IN_A_FOLDER = 2000, 100
NAME, LOG_LINE = "benchmark-tenfold", b"step 1000, loss 0.123456, learning rate 0.0010000\n"
# A child inherits its parent's peak memory, so the parent is a small process of its own.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
Costs = Iterator[tuple[str, Cost]]


def _cost(kubeconfig: str | Path, *words: str | Path) -> Cost:
    began = time.monotonic()
    peak = run(sys.executable, "-Sc", PEAK_KIB, PROGRAMS / "jobkit", "--kubeconfig", kubeconfig, *words).stdout
    return Cost(time.monotonic() - began, int(peak) / 1024)


def _jobs(count: int) -> Costs:
    with bare.control_plane(nodes=1) as plane:
        jobkit = partial(_cost, plane.user_kubeconfig)
        jobs = (bare.training_job(f"job{number}", 1, 8) for number in range(count))
        bare.together(partial(plane.api.call, "POST", jobs_path(NAMESPACE)), jobs)
        commands = "ls", "ls -o json", "status job1", "top", "usage", "submit --no-code -- train"
        for command in (*commands, "halt --all", "resume --all", "kill --all --yes", "rm --all --yes"):
            bare.until_quiet(plane.scheduler.pid)
            yield command, jobkit(*command.split())


def _elements(count: int) -> Costs:
    with bare.control_plane(nodes=1) as plane:
        jobkit = partial(_cost, plane.user_kubeconfig)
        yield "submit", jobkit("submit", "--no-code", "--name", "a", "--gpus", "8", "--array", f"1-{count}", "--", "a")
        for command in ("ls", "status a", "status a -o json", "halt a", "resume a", "kill a", "rm a"):
            bare.until_quiet(plane.scheduler.pid)
            yield command, jobkit(*command.split())


def _files(count: int) -> Costs:
    jobkit, clean = partial(_cost, Lab().kubeconfig), ("clean", "--older-than", "0", "--yes")
    # What earlier parts left would count against the usual size, and so flatter the ratio.
    jobkit(*clean)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        for number in range(count):
            (file := source / str(number // FILES_IN_A_FOLDER) / str(number)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(os.urandom(FILE_BYTES))
        yield "submit", jobkit("submit", source, "--name", NAME, "--", "true")
        yield "wait", jobkit("wait", NAME)
        yield "cp up", jobkit("cp", source, f":{NAME}")
        yield "cp down", jobkit("cp", f":{NAME}", Path(scratch, "copy"))
        yield "du", jobkit("du")
        yield "rm :PATH", jobkit("rm", f":{NAME}")
        yield "rm --purge", jobkit("rm", "--purge", NAME)
        yield "clean", jobkit(*clean)


def _log(megabytes: int) -> Costs:
    """The log is uploaded, since the lab lets a task write only 16 MiB."""
    jobkit = partial(_cost, (lab := Lab()).kubeconfig)
    jobkit("submit", "--no-code", "--name", NAME, "--", "true")
    jobkit("wait", NAME)
    with tempfile.NamedTemporaryFile() as log:
        log.writelines(LOG_LINE * (1_000_000 // len(LOG_LINE)) for _ in range(megabytes))
        log.flush()
        lab.jobkit("cp", log.name, f"{NAME}:logs/1/worker-0.log")
    for command in ("logs", "logs -o json", "logs --tail 10"):
        yield command, jobkit(*command.split(), NAME)
    jobkit("rm", "--purge", NAME)


def _compare(costs: Callable[[int], Costs], usual: int, unit: str) -> Iterator[Growth]:
    small, large = dict(costs(usual)), dict(costs(10 * usual))
    for command in small:
        yield Growth(f"{command}, with {usual:,} and {10 * usual:,} {unit}", small[command], large[command])


def measure() -> Iterator[Result]:
    yield from _compare(_files, FILES, "files")
    yield from _compare(_log, LOG_MB, "MB of log")
    yield from _compare(_jobs, JOBS, "jobs")
    yield from _compare(_elements, ELEMENTS, "elements")
