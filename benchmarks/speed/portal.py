"""The portal: a list of 10,000 jobs on a bare control plane, and on the lab a long log and a large upload."""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Amount, Ratio, Result, in_turns
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE
from tests.api.portal import Site
from tests.lab.portal.visiting import visitor_for
from tests.lab.shell import Lab

JOBS, LOG_BYTES, UPLOAD_BYTES, ROUNDS = 10_000, 256 << 20, 2_000_000_000, 20
SHORT_LOG_BYTES, LINES = 100 << 10, b"step 1000, loss 0.123456, learning rate 0.001\n" * 20_000


def _seconds(visitor: Any, address: str, expected: str) -> float:
    reply = visitor.get(address)
    assert expected in reply.words, address
    return float(reply.elapsed.total_seconds())


def _peak_mib(status: str) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def measure() -> Iterator[Result]:
    with bare.control_plane(10) as plane, tempfile.TemporaryDirectory() as folder:
        jobs = (bare.training_job(f"job{number}", 1, 8) for number in range(JOBS))
        bare.together(partial(plane.api.call, "POST", jobs_path(NAMESPACE)), jobs)
        (site := Site(plane, Path(folder))).start_portal()
        bare.until_quiet(plane.scheduler.pid, site.portal.pid, plane.api_server.pid)
        visitor = site.visitor("demo")
        for what, address, expected in (
            ("the list", "/jobs", f"{JOBS:,} in all"),
            ("a search", "/jobs?q=job9999&phase=Queued", "job9999"),
            ("the home page", "/", f"See all {JOBS:,}"),
        ):
            slowest = max(_seconds(visitor, address, expected) for _ in range(ROUNDS))
            yield Amount(f"Portal, with {JOBS:,} jobs: {what}, at its slowest", 1000 * slowest, "ms", 300)
        yield Amount("Its memory then", _peak_mib(Path(f"/proc/{site.portal.pid}/status").read_text()), "MiB", 200)


def _upload(visitor: Any, path: str, size: int) -> None:
    """The file is a log, and ends with its own size."""
    with tempfile.TemporaryFile() as file:
        for start in range(0, size, len(LINES)):
            file.write(LINES[: size - start])
        file.write(b"\nthe end of %d\n" % size)
        file.seek(0)
        assert visitor.request("PUT", "/files/content", params={"path": path, "replace": 1}, data=file).ok


def on_the_lab() -> Iterator[Result]:
    lab = Lab()
    visitor, jobs = visitor_for(lab), [lab.client.wait(lab.submit("--no-code", "--", "true")) for _ in range(2)]
    openings = []
    for job, size in zip(jobs, (LOG_BYTES, SHORT_LOG_BYTES), strict=True):
        _upload(visitor, f"{job.folder}/logs/1/worker-0.log", size)
        openings.append(partial(_seconds, visitor, f"/jobs/{job.name}/logs", f"the end of {size}"))
    yield Ratio(
        "Portal: a log of 256 MiB opens, against one of 100 KiB", *in_turns(ROUNDS, openings[0], openings[1]), 1.2
    )
    search = _seconds(visitor, f"/jobs/{jobs[0].name}/logs?q=END", f"the end of {LOG_BYTES}")
    yield Amount("Searching that log", search, "s", 3)
    _upload(visitor, f"{jobs[0].folder}/large", UPLOAD_BYTES)
    status = lab.admin("exec", "-njobkit-system", "deployment/jobkit-portal", "--", "cat", "/proc/1/status")
    yield Amount("The portal's memory at its peak, after an upload of 2 GB", _peak_mib(status), "MiB", 200)
    lab.jobkit("rm", "--purge", *(job.name for job in jobs))
