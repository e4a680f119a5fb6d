"""Finds what the user's jobs still need on the volume, and what they are writing just now."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from jobkit.api import Api
from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import SERVICE_LABEL, VOLUME_CLAIM, Json
from jobkit.model.array import Elements
from jobkit.model.job import Job
from jobkit.model.status import PLACED, Phase
from jobkit.model.volume import ARCHIVES, ELEMENTS, JOBS, LOGS, OUTPUT, RUNTIME, SHARED_FILES, VOLUME
from jobkit_transfer.file_service import FileService
from jobkit_transfer.tasks import pods_of

PARALLEL_TASKS = 16
_NAMED_PATH = rf"(?:(?<![\w/.-]){VOLUME}|\$\{{?JOBKIT_VOLUME\}}?)/((?:[\w.+@-]+/)*[\w.+@-]+)"


def normal(path: str) -> str:
    """Return the path as jobs' folders are written, which is empty for the volume's top."""
    return posixpath.normpath(f"/{path}").lstrip("/")


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def can_still_run(job: Job) -> bool:
    return not job.finished or job.phase == Phase.FAILED


class Needs:
    """What jobs need on the volume. It lists them once, however many jobs are then purged."""

    def __init__(self, jobs: Callable[[], list[Job]]) -> None:
        self._jobs = jobs
        self.removed_uids: set[str] = set()

    @cached_property
    def _listed(self) -> list[tuple[str, Job, str]]:
        return [(job.uid, job, path) for job, path in _needs_of_all(self._jobs())]

    def check_purge(self, owner: Job, folders: list[str]) -> None:
        gone = {owner.uid, *self.removed_uids}
        _refuse_needed([(job, path) for uid, job, path in self._listed if uid not in gone], folders, "delete")


def check_unneeded(volume: FileService, jobs: list[Job], paths: Iterable[str], action: str) -> None:
    """Refuse to delete or replace what a job that can still run depends on."""
    paths = list(paths)
    needs = _needs_of_all(jobs) if paths else []
    if any(is_within(path, ARCHIVES) for path in paths):
        needs += [(job, path) for job in filter(can_still_run, jobs) for path in _archives(volume, job)]
    if needs:
        # The last part of a path is not followed, since it is the link itself that would go.
        asked = list({*map(posixpath.dirname, paths), *(path for _, path in needs)})
        real = dict(zip(asked, map(normal, volume.ask("POST /tree/resolve", asked)), strict=True))
        paths += [normal(f"{real[posixpath.dirname(path)]}/{posixpath.basename(path)}") for path in paths]
        needs += [(job, real[path]) for job, path in needs if real[path]]
    _refuse_needed(needs, paths, action)


def _refuse_needed(needs: list[tuple[Job, str]], paths: list[str], action: str) -> None:
    for path in paths:
        users = {
            job.name: job.phase
            for job, needed in needs
            if is_within(needed, path) or (is_within(path, needed) and not _is_log(path, job))
        }
        if users:
            named = ", ".join(f"{name} ({phase})" for name, phase in list(users.items())[:5])
            raise Conflict(
                f":{path} is needed by {named}{' and others' * (len(users) > 5)}, which can still run. "
                f"Kill or remove {'those jobs' if len(users) > 1 else 'that job'} first, or add --force to {action} it."
            )


def _is_log(path: str, job: Job) -> bool:
    return bool(re.match(rf"{job.folder}(/{ELEMENTS}/\d+)?/{LOGS}(/|$)", path))


def _needs_of_all(jobs: list[Job]) -> list[tuple[Job, str]]:
    by_name = {job.name: job for job in jobs}
    return [(job, path) for job in jobs if can_still_run(job) for path in _needs(job, by_name)]


def _needs(job: Job, by_name: dict[str, Job]) -> Iterator[str]:
    if job.spec.array:
        every = Elements.of(job)
        yield from Elements(job, every.indexes - every.in_phase(Phase.SUCCEEDED, Phase.KILLED)).folders
    else:
        yield job.folder
    if job.spec.workspace:
        yield job.code_folder
    for role in job.spec.roles:
        yield from (normal(folder) for folder in _own_mounts(role.main).values() if folder)
    # TensorBoard and notebooks only show files. A model server has its own copy of the version that it serves.
    live, wanted = job.status.serving and job.status.serving.live, job.spec.serving
    if SERVICE_LABEL in job.labels and (not wanted or (live and live.version == wanted.version)):
        return
    earlier = [by_name[name].folder for name in job.spec.after if name in by_name]
    yield from (f"{folder}/{OUTPUT}" for folder in (*earlier, *job.status.inputs.values()))
    # The whole text is searched, because a field that a newer release wrote may name a path too.
    yield from filter(None, map(normal, re.findall(_NAMED_PATH, json.dumps(job.resource["spec"], ensure_ascii=False))))


def _own_mounts(container: Json) -> dict[str, str]:
    """Return the folder of the user's volume that is at each of the container's mount points."""
    mounts = container.get("volumeMounts") or []
    return {it["mountPath"]: it.get("subPath", "") for it in mounts if it["name"] == VOLUME_CLAIM}


def _archives(volume: FileService, job: Job) -> Iterator[str]:
    for checksum in filter(None, (job.spec.code, job.spec.mended_code)):
        with suppress(NotFound):
            for name, entry in volume.read_listing(checksum)["files"].items():
                if "archive" in entry and name != ".":
                    yield from (f"{ARCHIVES}/{it[:32]}" for it in (entry["archive"], entry.get("was")) if it)
                elif "sha256" in entry and job.status.attempt:
                    yield f"{SHARED_FILES}/{entry['sha256']}"


def writers(jobs: list[Job], path: str) -> list[Job]:
    """Return the jobs that may be writing there. In a job's folder, that is only the job itself."""
    in_one = re.match(f"{JOBS}/[^/]+", path)
    return [job for job in jobs if job.phase in PLACED and (not in_one or in_one[0] == job.folder)]


def open_for_writing(api: Api, jobs: list[Job]) -> dict[str, str]:
    """Return the files that these jobs' tasks hold open to write, each with its job's name.

    Only the tasks can tell: a half-written file looks like any other, and over NFS its new bytes may not show at all.
    """
    from jobkit_transfer.terminal import output_of

    def ask(job: Job, pod: Json) -> dict[str, str]:
        main, listed = pod["spec"]["containers"][0], ""
        command = [f"{RUNTIME}/bin/busybox", "sh", "-c", '"$0" ls -l /proc/[0-9]*/fd/', f"{RUNTIME}/bin/busybox"]
        with suppress(JobkitError):  # The task has ended, and so writes nothing.
            listed = output_of(api, pod["metadata"]["name"], main["name"], command)
        return {
            normal(f"{folder}/{path.relative_to(place)}"): job.name
            for path in map(PurePosixPath, re.findall(r"(?m)^l.w.*? -> (/.*)", listed))
            for place, folder in _own_mounts(main).items()
            if path.is_relative_to(place)
        }

    tasks = [(job, pod) for job in jobs for pod in pods_of(api, job, fieldSelector="status.phase=Running")]
    with ThreadPoolExecutor(PARALLEL_TASKS) as pool:
        return {path: name for found in pool.map(lambda task: ask(*task), tasks) for path, name in found.items()}
