"""Turns a job's requirements into the checksums in spec.packages.

A checksum names a listing on the volume: one archive for each distribution that the image lacks, and the Python that
they are for. The volume remembers which listing each set of requirements led to, so uv runs only for a new set.
"""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.submission import Submission
from jobkit.progress import Progress
from jobkit_transfer import project
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.supplies.probing import Prober
from jobkit_transfer.supplies.python import ImagePython
from jobkit_transfer.supplies.requirements import INCLUDING_OPTIONS, Requirements
from jobkit_transfer.volume import Volume

FORMAT = 1


def send_packages(client: JobClient, job: Job, submission: Submission) -> dict[str, str]:
    """Return spec.packages. Each role that has a Python is pinned to the image that was examined."""
    assert submission.requirements
    requirements = Requirements(submission.requirements, submission.code)
    prober, cluster = Prober(client, submission.secrets), client.cluster()
    default = job.default_image(cluster["defaultImage"], cluster.get("defaultGpuImage"))
    examined: dict[str, tuple[str, ImagePython | None]] = {}
    listings: dict[str, str | None] = {}
    packages: dict[str, str] = {}
    for name, role in job.roles.items():
        if name in submission.built_roles:
            continue
        # A job that has run keeps the image that it ran, unless that is built anew or another is pinned.
        image = str(role.main.get("image", default))
        ran = None if submission.build else job.status.images.get(name)
        if ran and ran.image.endswith(role.main.get("image", "").partition("@")[2]):
            image = ran.image
        if image not in examined:
            examined[image] = prober.examine(job, role, image)
        pinned, python = examined[image]
        if python:
            if image not in listings:
                listings[image] = send_for_python(client.volume, client.progress, requirements, python)
            role.main["image"] = pinned
            packages |= {name: listing} if (listing := listings[image]) else {}
    if examined and not listings:
        raise InvalidJob(
            f"{next(iter(examined))} has no Python 3.8 or newer on its PATH, so {requirements.file.name} cannot be "
            "installed. Name another --image, or add --no-requirements."
        )
    return packages


def send_for_python(volume: Volume, progress: Progress, requirements: Requirements, python: ImagePython) -> str | None:
    """Return the listing's checksum, or None if there is nothing to add to the image."""
    key = ("packages", FORMAT, requirements.checksum, asdict(python))
    known = volume.recall(*key)
    if not known or any(_fingerprint(requirements.folder / path) != was for path, was in known["local"].items()):
        try:
            from uv import find_uv_bin

            uv = find_uv_bin()
        except (ImportError, FileNotFoundError) as error:
            if not _is_met_by_image(requirements, python):
                raise InvalidJob(
                    f"Cannot install {requirements.file.name}: this jobkit has no uv, as in a notebook. Submit the "
                    "same requirements once from your own machine, and submits from here will use its packages. Or "
                    "add --no-requirements to run with the image's packages, or name an --image that has these."
                ) from error
            progress.note(f"The image has all that {requirements.file.name} asks for.")
            return None
        with tempfile.TemporaryDirectory(prefix="jobkit-") as scratch:
            known = _resolve_and_upload(uv, volume, progress, requirements, python, Path(scratch))
        volume.remember(known, *key)
    listing: str | None = known["listing"]
    return listing


def _is_met_by_image(requirements: Requirements, python: ImagePython) -> bool:
    """Return True only if that is certain without uv, which alone can follow a project, a path or an address."""
    includes = {f"--{kind} {requirements.copy_name(it)}" for it in requirements.lists for kind in INCLUDING_OPTIONS}
    lines = {line for lines in requirements.lists.values() for line in lines if line} - includes
    try:
        wanted = [it for it in map(Requirement, lines) if python.applies(it)]
    except InvalidRequirement:
        return False
    return not requirements.projects and all(python.satisfies(it) and not (it.url or it.extras) for it in wanted)


def _resolve_and_upload(
    uv: str, volume: Volume, progress: Progress, requirements: Requirements, python: ImagePython, scratch: Path
) -> Json:
    from jobkit_transfer.supplies import packing
    from jobkit_transfer.supplies.resolving import Resolver

    if python.implementation != "CPython":
        raise InvalidJob(f"The image has {python.implementation}, not CPython. Install packages with a Dockerfile.")
    for note in requirements.notes:
        progress.note(note)
    with progress.step(f"Resolving {requirements.file.name} for the image's Python {python.version}"):
        added = Resolver(uv, requirements, python, scratch, progress).install()
    origins = filter(None, map(packing.origin, added))
    local = {os.path.relpath(path, requirements.folder): _fingerprint(path) for path in origins}
    identities = filter(None, (each.identity() for each in requirements.shipped_projects()))
    added += [packing.describe(identity, scratch / "projects") for identity in identities]
    if not added and not requirements.import_roots():
        progress.note(f"The image has all that {requirements.file.name} asks for.")
        return {"listing": None, "local": local}
    with progress.step(f"Packing {len(added)} package(s)"), ThreadPoolExecutor(os.cpu_count()) as pool:
        archives = list(pool.map(packing.pack, added, (scratch / f"{place}.zip" for place in range(len(added)))))
        checksums = list(pool.map(project.checksum_of, archives))
    listing = {
        "format": FORMAT,
        "files": {f"{it.name}=={it.version}": {"archive": each} for it, each in zip(added, checksums, strict=True)},
        "python": python.executable,
        "sites": python.sites,
        "searchPath": python.search_path,
        "sources": requirements.import_roots(),
    }
    text = json.dumps(listing, sort_keys=True).encode()
    checksum = volume.upload_snapshot(project.Snapshot(text, dict(zip(checksums, archives, strict=True))), "packages")
    return {"listing": checksum, "local": local, "blobs": [checksum, *checksums]}


def _fingerprint(path: Path) -> str | None:
    if path.is_dir():
        return project.snapshot(path, Progress()).checksum
    return project.checksum_of(path) if path.is_file() else None
