"""Finds the images that jobkit 0.1.0 built with secret files in them. Only the operator can remove an image."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import requests

from jobkit.errors import NotFound, Unavailable
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit_transfer.images import ClusterRepository, registry_login
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.secrets import archives

# `jobkit submit` gives its builds such tags.
BUILT_TAG = re.compile(r"[0-9a-f]{12}")
# These steps copy from the user's folder. A base image adds its whole file system with `ADD file:… in /`.
COPY_STEP = re.compile(r"(?:.*#\(nop\) +)?(?:COPY |ADD (?!file:\w+ in / *$))")
MAX_LAYER_BYTES, ZSTD = 1 << 30, b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class LeakyImage:
    image: str
    files: list[str]
    """These are its secret files. The list is empty if a layer that may hold some could not be searched."""
    jobs: list[str]
    """The registry keeps the image for as long as these jobs name it."""


def find_leaky_images(client: JobClient, folders: list[str]) -> Iterator[LeakyImage]:
    registry = client.cluster()["registry"]
    if not (login := registry_login(client.api, registry)):
        return
    prefix, jobs = f"users/{login[0]}/", client.volume.jobs()
    images = {job.name: _images_of(job) for job in jobs}
    # A user may not list the registry. A build is named after its job, before a number made the job's name unique.
    names = {*images, *(Path(folder).name.rpartition("-")[0] for folder in folders)}
    names |= {re.sub(r"-\d+$", "", name) for name in names}
    names.update(re.findall(rf"/{prefix}([\w./-]+)@", " ".join(it for each in images.values() for it in each)))
    searched: dict[str, list[str] | None] = {}
    with tempfile.TemporaryDirectory(prefix="jobkit-") as scratch, client.progress.step("Searching your images"):
        for name in sorted(names):
            repository = ClusterRepository(registry, login, Path(scratch), prefix + name)
            with suppress(NotFound):
                for tag in filter(BUILT_TAG.fullmatch, repository.tags()):
                    digest, manifest = repository.manifest(tag)
                    layers = _copied_layers(repository, manifest)
                    for layer in (it for it in layers if it["digest"] not in searched):
                        searched[layer["digest"]] = _secret_files(repository, layer, Path(scratch, "layer"))
                    found = [searched[layer["digest"]] for layer in layers]
                    if any(each != [] for each in found):
                        image = f"{registry['host']}/{prefix}{name}"
                        spellings = {f"{image}@{digest}", f"{image}:{tag}", f"{image}:{tag}@{digest}"}
                        files = sorted({file for each in found for file in each or []})
                        yield LeakyImage(f"{image}:{tag}", files, [it for it in images if images[it] & spellings])


def _images_of(job: Job) -> set[str]:
    return {role.main.get("image", "") for role in job.spec.roles} | {it.image for it in job.status.images.values()}


def _copied_layers(repository: ClusterRepository, manifest: Json) -> list[Json]:
    """Return the layers that were copied from the user's folder, or all of them if the image does not say."""
    history = json.loads(repository.blob(manifest["config"]["digest"]).content).get("history") or []
    steps = [step.get("created_by", "") for step in history if not step.get("empty_layer")]
    if len(steps) != len(manifest["layers"]):
        return list(manifest["layers"])
    return [layer for step, layer in zip(steps, manifest["layers"], strict=True) if COPY_STEP.match(step)]


def _secret_files(repository: ClusterRepository, layer: Json, file: Path) -> list[str] | None:
    """Return None for a layer that is too large to fetch, or is packed in a way that Python cannot read."""
    if layer["size"] > MAX_LAYER_BYTES:
        return None
    with file.open("w+b") as opened:
        try:
            opened.writelines(repository.blob(layer["digest"]).iter_content(1 << 20))
        except requests.RequestException as error:
            raise Unavailable("The registry's answer broke off.") from error
        opened.seek(0)
        if opened.read(len(ZSTD)) == ZSTD:
            return None
    return list(archives.secrets_in(file, layer["digest"].removeprefix("sha256:")))
