"""Copies an image from a registry. skopeo would do, but it starts a broken layer again from its first byte."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jobkit.errors import InvalidJob
from jobkit.model.images import Reference
from jobkit.registry import RegistrySession, entry_for_amd64
from jobkit_ops.bundle import download, mirrors, oci
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.system import OpsError

OCI_TYPES = {"application/vnd.docker.image.rootfs.diff.tar.gzip": f"{oci.MEDIA}.layer.v1.tar+gzip"}


def image(reference: str, name: str = "") -> Parts:
    """Download the image for linux/amd64. The bundle calls it `name`, or else by its repository's path."""
    source = parse(reference)
    # A mirror's path is a prefix of repositories, as in a registry that keeps a project for each origin.
    mirror = urlsplit(mirrors.url_of(source.host, source.url))
    url = f"{mirror.scheme}://{mirror.netloc}/v2{mirror.path}/{source.repository}"
    with RegistrySession() as session:
        checksum, manifest = _manifest(url, source.version, session)
        if "manifests" in manifest:
            if not (entry := entry_for_amd64(manifest)):
                raise OpsError(f"{reference} is not built for linux/amd64. Name another image.")
            manifest = _manifest(url, entry["digest"], session)[1]

        def blob(part: dict[str, Any]) -> Path:
            return download.file(f"{url}/blobs/{part['digest']}", part["digest"].removeprefix("sha256:"), session)

        settings, layers = blob(manifest["config"]).read_bytes(), []
        for part in manifest["layers"]:
            archive = blob(part)
            layers.append(oci.Layer(archive, archive.name, OCI_TYPES.get(part["mediaType"], part["mediaType"])))
    tag = parse(reference.partition("@")[0]).version
    return Parts(images={name or source.repository: oci.Image(tag, settings, layers)}, downloads={reference: checksum})


def parse(reference: str) -> Reference:
    with suppress(InvalidJob):
        if reference.startswith(f"{(source := Reference.parse(reference)).host}/"):
            return source
    raise OpsError(f"{reference} is not a full image name. Write HOST/REPOSITORY:TAG in lower case.")


def _manifest(url: str, version: str, session: RegistrySession) -> tuple[str, dict[str, Any]]:
    location = f"{url}/manifests/{version}"
    data = download.small(location, session)
    checksum = hashlib.sha256(data).hexdigest()
    if version.startswith("sha256:") and version != f"sha256:{checksum}":
        raise OpsError(f"{download.shown(location)} differs from its digest. Check the mirror or proxy.")
    with suppress(ValueError, TypeError, KeyError):
        if (manifest := json.loads(data))["schemaVersion"] == 2:
            return checksum, manifest
    raise OpsError(f"{download.shown(location)} is not an image's manifest. A proxy may have answered instead.")
