"""Whole runs of the command."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Amount, Ratio, Result, in_turns
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE
from tests.support import PROGRAMS, PROJECT, eventually

JOBKIT, JOBS = PROGRAMS / "jobkit", 1000
BARE_LIST = f"""
import json
from kubernetes import client, config

config.load_kube_config()
api = client.CustomObjectsApi()
reply = api.list_namespaced_custom_object("jobkit.dev", "v1", "{NAMESPACE}", "trainingjobs", _preload_content=False)
for job in json.loads(reply.data)["items"]:
    print(job["metadata"]["name"], job["status"]["phase"])
"""


def time_command(*command: str | Path, **environment: str) -> float:
    began = time.monotonic()
    subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return time.monotonic() - began


def measure() -> Iterator[Result]:
    for package in PROJECT.glob("jobkit*/"):  # pip compiles them too, except in an editable install.
        compileall.compile_dir(package, quiet=1)
    yield Amount("jobkit --help", median(time_command(JOBKIT, "--help") for _ in range(11)), "s", 0.25)
    for example in ("ddp", "parameter_server/tfjob.yaml", "openpai/job.yaml"):
        dry_run = (JOBKIT, "submit", PROJECT / "examples" / example, "--dry-run")
        yield Amount(f"A dry run of {example}", median(time_command(*dry_run) for _ in range(11)), "s", 0.5)
    with bare.control_plane(nodes=1) as plane:
        path = jobs_path(NAMESPACE)
        bare.together(lambda n: plane.api.call("POST", path, bare.training_job(f"job{n}", 1, 8)), range(JOBS))
        eventually(lambda: all("status" in job for job in plane.api.call("GET", path)["items"]), pause=1)
        plane.stop(plane.scheduler)
        ours = partial(time_command, JOBKIT, "ls", KUBECONFIG=plane.user_kubeconfig)
        script = partial(time_command, sys.executable, "-c", BARE_LIST, KUBECONFIG=plane.user_kubeconfig)
        yield Ratio("jobkit ls, with 1,000 jobs", *in_turns(9, ours, script), 1.5)
