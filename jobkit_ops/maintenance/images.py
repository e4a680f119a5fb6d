"""Removes the registry's images that nothing needs.

The registry's own collector spares whatever has a tag and nothing else, but a job names its image by digest. So we
choose the images, and leave it only the layers to sweep.
"""

from __future__ import annotations

import json
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .host import DAY, Host, Outcome, kubectl_items, run, size_in_words

IMAGE_USERS = "trainingjobs.jobkit.dev,pods,deployments,statefulsets,daemonsets,jobs,cronjobs"
ELASTIC_JOBS = "adaptdljobs.adaptdl.petuum.com"
# `jobkit submit` gives its builds such tags.
AUTOMATIC_TAG = re.compile(r"[0-9a-f]{12}")
REFERENCE = re.compile(r"[^/]+/(?P<repository>[^:@]+)(?::(?P<tag>[^@]+))?(?:@sha256:(?P<digest>\w+))?")
# Role users moves a former user's images here.
SET_ASIDE = "former/"
SHOWN = 50


@dataclass(frozen=True)
class Image:
    repository: str
    digest: str
    tags: tuple[str, ...]
    pushed: float

    def __str__(self) -> str:
        return f"{self.repository}:{','.join(self.tags)}" if self.tags else f"{self.repository}@{self.digest[:12]}"


@dataclass(frozen=True)
class Rules:
    keep_days: int
    named_too: bool
    """Also remove images with a tag that a person chose."""
    platform: list[str]
    """The bundle's images. Other tags in their repositories are left from earlier bundles."""
    always_keep: list[str]


def stored(host: Host) -> Iterator[Image]:
    repositories = host.registry_store / "repositories"
    for folder in sorted(repositories.rglob("_manifests")):
        tags = {link.parent.parent.name: link.read_text() for link in sorted(folder.glob("tags/*/current/link"))}
        for link in sorted(folder.glob("revisions/sha256/*/link")):
            own = tuple(tag for tag, digest in tags.items() if digest.endswith(link.parent.name))
            yield Image(str(folder.parent.relative_to(repositories)), link.parent.name, own, link.stat().st_mtime)


def references_in(value: Any) -> Iterator[str]:
    """Yield every `image` and `imageID` at any depth. That covers templates, and the digests that a status pins."""
    if isinstance(value, dict):
        yield from (value[key] for key in ("image", "imageID") if isinstance(value.get(key), str))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from references_in(item)


def _parsed(references: list[str]) -> set[tuple[str, str]]:
    """Return each reference's repository with its digest or tag. The registry has several names, so hosts go."""
    found = filter(None, map(REFERENCE.fullmatch, references))
    return {(match["repository"], match["digest"] or match["tag"] or "latest") for match in found}


def unneeded(host: Host, in_use: list[str], rules: Rules, now: float) -> list[Image]:
    used = _parsed([*in_use, *rules.platform, *rules.always_keep])
    ours = {repository for repository, _ in _parsed(rules.platform)}

    def needed(image: Image) -> bool:
        named = image.repository not in ours and not all(map(AUTOMATIC_TAG.fullmatch, image.tags))
        return (
            any((image.repository, version) in used for version in (image.digest, *image.tags))
            or image.repository.startswith(SET_ASIDE)
            or now - image.pushed < rules.keep_days * DAY
            or (named and not rules.named_too)
        )

    images = list(stored(host))
    kept = {(image.repository, part) for image in filter(needed, images) for part in _with_parts(host, image.digest)}
    return [image for image in images if (image.repository, image.digest) not in kept]


def _with_parts(host: Host, digest: str) -> Iterator[str]:
    """Yield an image's digest and, if it is a list of images for several platforms, theirs."""
    yield digest
    if host.blob(digest).exists():
        for part in json.loads(host.blob(digest).read_text()).get("manifests", []):
            yield from _with_parts(host, part["digest"].removeprefix("sha256:"))


def forget(host: Host, image: Image) -> None:
    repository = host.registry_store / "repositories" / image.repository
    for tag in image.tags:
        shutil.rmtree(repository / "_manifests/tags" / tag)
    shutil.rmtree(repository / "_manifests/revisions/sha256" / image.digest)


def clean(host: Host, rules: Rules, dry_run: bool) -> Outcome:
    def find() -> list[Image]:
        defined = [item["metadata"]["name"] for item in kubectl_items("customresourcedefinitions")]
        kinds = f"{IMAGE_USERS},{ELASTIC_JOBS}" if ELASTIC_JOBS in defined else IMAGE_USERS
        return unneeded(host, list(references_in(kubectl_items(kinds))), rules, time.time())

    def size() -> int:
        return sum(path.stat().st_size for path in host.registry_store.glob("blobs/sha256/*/*/data"))

    if not (images := find()):
        return Outcome(False, "The registry has no image to remove.")
    if dry_run:
        return Outcome(True, f"Would remove {_listed(images)}")
    try:
        # A push during the sweep would lose its layers.
        run("systemctl", "stop", "docker-registry")
        images, before = find(), size()
        for image in images:
            forget(host, image)
        run("docker-registry", "garbage-collect", "/etc/docker/registry/config.yml")
        return Outcome(True, f"Freed {size_in_words(before - size())} by removing {_listed(images)}")
    finally:
        run("systemctl", "start", "docker-registry")


def _listed(images: list[Image]) -> str:
    more = [f"and {len(images) - SHOWN} more"] if len(images) > SHOWN else []
    return "\n  ".join([f"{len(images)} image(s):", *map(str, images[:SHOWN]), *more])
