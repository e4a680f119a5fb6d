"""Writes images in the OCI layout, with no container engine.

Our own layers, apart from CUDA's, stay uncompressed. On a local network that is quicker than gzip, and it gives a
layer the same digest as in `docker save`, so pushing an image built on one of ours sends only its new layers.
"""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jobkit_ops.system import run

MEDIA = "application/vnd.oci.image"
# A fixed time keeps the digests of unchanged layers stable.
LAYER_TIME = "@1700000000"


def pack(root: Path, archive: Path) -> None:
    reproducible = ("--sort=name", f"--mtime={LAYER_TIME}", "--owner=0", "--group=0", "--numeric-owner")
    run("tar", "--create", "--file", archive, *reproducible, "--mode=go-w,a+rX", "--directory", root, ".")


@dataclass(frozen=True)
class Layer:
    archive: Path
    checksum: str
    media_type: str = f"{MEDIA}.layer.v1.tar"
    # A compressed layer has the checksum of its contents here.
    unpacked_checksum: str = ""


@dataclass(frozen=True)
class Image:
    tag: str
    settings: bytes
    layers: list[Layer]
    # These join its entry in the bundle's manifest.
    facts: dict[str, Any] = field(default_factory=dict)


def assembled(tag: str, layers: list[Layer], **config: Any) -> Image:
    contents = [f"sha256:{layer.unpacked_checksum or layer.checksum}" for layer in layers]
    rootfs = {"type": "layers", "diff_ids": contents}
    settings = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    return Image(tag, _encoded(settings), layers)


def write_layout(folder: Path, images: dict[str, Image]) -> dict[str, Any]:
    """Write the images, and return their entries for the bundle's manifest."""
    blobs = folder / "blobs" / "sha256"
    blobs.mkdir(parents=True)

    def describe(media_type: str, checksum: str) -> dict[str, Any]:
        return {"mediaType": media_type, "digest": f"sha256:{checksum}", "size": (blobs / checksum).stat().st_size}

    def store(kind: str, data: bytes) -> dict[str, Any]:
        checksum = hashlib.sha256(data).hexdigest()
        (blobs / checksum).write_bytes(data)
        return describe(f"{MEDIA}.{kind}.v1+json", checksum)

    for layer in {layer for image in images.values() for layer in image.layers}:
        shutil.copyfile(layer.archive, blobs / layer.checksum)
    entries, index = {}, []
    for name, image in images.items():
        settings = store("config", image.settings)
        layers = [describe(layer.media_type, layer.checksum) for layer in image.layers]
        document = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json", "config": settings, "layers": layers}
        manifest = store("manifest", _encoded(document))
        index.append({**manifest, "annotations": {"org.opencontainers.image.ref.name": name}})
        parts = [part["digest"].removeprefix("sha256:") for part in (manifest, settings, *layers)]
        entries[name] = {"tag": image.tag, "digest": manifest["digest"], "blobs": parts, **image.facts}
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": index}))
    return entries


def _encoded(document: dict[str, Any]) -> bytes:
    return json.dumps(document, sort_keys=True).encode()
