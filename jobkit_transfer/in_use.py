"""What the user's jobs still need on the volume, and what they are writing just now."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from jobkit.api import Api
from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import SERVICE_LABEL, VOLUME_CLAIM, Json
from jobkit.model.job import Job, main_container
from jobkit.model.status import PLACED, Phase
from jobkit.model.volume import RUNTIME, VOLUME

if TYPE_CHECKING:
    from jobkit_transfer.volume import Volume

PARALLEL_TASKS = 16
_NAMED_PATH = rf"(?:(?<![\w/.-]){VOLUME}|\$\{{?JOBKIT_VOLUME\}}?)/((?:[\w.+@-]+/)*[\w.+@-]+)"


def normal(path: str) -> str:
    """Return the path as jobs' folders are written, which is empty for the volume's top."""
    return posixpath.normpath(f"/{path}").lstrip("/")


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def can_still_run(job: Job) -> bool:
    return not job.finished or job.phase == Phase.FAILED


def check_unneeded(volume: "Volume", jobs: list[Job], paths: Iterable[str], action: str, by_links: bool = True) -> None:
    """Refuse to delete or replace what a job that can still run depends on."""
    paths, by_name = list(paths), {job.name: job for job in jobs}
    needs = [(job, path) for job in jobs if paths and can_still_run(job) for path in _needs(job, by_name)]
    if any(is_within(path, "archives") for path in paths):
        needs += [(job, path) for job in filter(can_still_run, jobs) for path in _archives(volume, job)]
    if needs and by_links:
        # The last part of a path is not followed, since it is the link itself that would go.
        asked = list({*map(posixpath.dirname, paths), *(path for _, path in needs)})
        real = dict(zip(asked, map(normal, volume.ask("POST /tree/resolve", asked)), strict=True))
        paths += [normal(f"{real[posixpath.dirname(path)]}/{posixpath.basename(path)}") for path in paths]
        needs += [(job, real[path]) for job, path in needs if real[path]]
    for path in paths:
        users = {
            job.name: job.phase
            for job, needed in needs
            if is_within(needed, path) or (is_within(path, needed) and not is_within(path, f"{job.folder}/logs"))
        }
        if users:
            named = ", ".join(f"{name} ({phase})" for name, phase in list(users.items())[:5])
            raise Conflict(
                f":{path} is needed by {named}{' and others' * (len(users) > 5)}, which can still run. "
                f"Kill or remove {'those jobs' if len(users) > 1 else 'that job'} first, or add --force to {action} it."
            )


def _needs(job: Job, by_name: dict[str, Job]) -> Iterator[str]:
    yield job.folder
    for main in map(main_container, job.roles.values()):
        yield from (normal(folder) for folder in _own_mounts(main).values() if folder)
    # TensorBoard and notebooks only show files. A model server has its own copy of the version that it serves.
    live = job.status.get("serving", {}).get("live", {})
    if SERVICE_LABEL in job.labels and live.get("version") == job.spec.get("serving", {}).get("version"):
        return
    earlier = [by_name[name].folder for name in job.spec.get("after", []) if name in by_name]
    yield from (f"{folder}/output" for folder in (*earlier, *job.status.get("inputs", {}).values()))
    yield from filter(None, map(normal, re.findall(_NAMED_PATH, json.dumps(job.spec, ensure_ascii=False))))


def _own_mounts(container: Json) -> dict[str, str]:
    """Return the folder of the user's volume that is at each of the container's mount points."""
    mounts = container.get("volumeMounts") or []
    return {it["mountPath"]: it.get("subPath", "") for it in mounts if it["name"] == VOLUME_CLAIM}


def _archives(volume: "Volume", job: Job) -> Iterator[str]:
    for checksum in filter(None, map(job.spec.get, ("code", "mendedCode"))):
        with suppress(NotFound):
            for name, entry in volume.read_listing(checksum)["files"].items():
                if "archive" in entry and name != ".":
                    yield from (f"archives/{it[:32]}" for it in (entry["archive"], entry.get("was")) if it)


def writers(jobs: list[Job], path: str) -> list[Job]:
    """Return the jobs that may be writing there. In a job's folder, that is only the job itself."""
    in_one = re.match("jobs/[^/]+", path)
    return [job for job in jobs if job.phase in PLACED and (not in_one or in_one[0] == job.folder)]


def open_for_writing(api: Api, jobs: list[Job]) -> dict[str, str]:
    """Return the files that these jobs' tasks hold open to write, each with its job's name.

    Only the tasks can tell: a half-written file looks like any other, and over NFS its new bytes may not show at all.
    """
    from jobkit.client.terminal import output_of

    def ask(job: Job, pod: Json) -> dict[str, str]:
        main, listed = pod["spec"]["containers"][0], ""
        command = [f"{RUNTIME}/bin/busybox", "sh", "-c", '"$0" ls -l /proc/[0-9]*/fd/', f"{RUNTIME}/bin/busybox"]
        with suppress(JobkitError):  # the task has ended, and so writes nothing
            listed = output_of(api, pod["metadata"]["name"], main["name"], command)
        return {
            normal(f"{folder}/{path.relative_to(place)}"): job.name
            for path in map(PurePosixPath, re.findall(r"(?m)^l.w.*? -> (/.*)", listed))
            for place, folder in _own_mounts(main).items()
            if path.is_relative_to(place)
        }

    pods = f"/api/v1/namespaces/{api.namespace}/pods"
    running = {"fieldSelector": "status.phase=Running"}
    tasks = [
        (job, pod)
        for job in jobs
        for pod in api.call("GET", pods, None, labelSelector=job.pod_selector, **running)["items"]
    ]
    with ThreadPoolExecutor(PARALLEL_TASKS) as pool:
        return {path: name for found in pool.map(lambda task: ask(*task), tasks) for path, name in found.items()}
