"""Writes images in the OCI layout, with no container engine.

Layers stay uncompressed. On a local network that is quicker than gzip, and it gives a layer the same digest
as in `docker save`, so pushing an image built on one of ours sends only its new layers.
"""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from jobkit_ops.system import run

MEDIA = "application/vnd.oci.image"
# A fixed time keeps the digests of unchanged layers stable.
LAYER_TIME = "@1700000000"


def pack(root: Path, archive: Path) -> None:
    reproducible = ("--sort=name", f"--mtime={LAYER_TIME}", "--owner=0", "--group=0", "--numeric-owner")
    run("tar", "--create", "--file", archive, *reproducible, "--mode=go-w,a+rX", "--directory", root, ".")


class Layout:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blobs = folder / "blobs" / "sha256"
        self._blobs.mkdir(parents=True)
        self._manifests: list[dict[str, Any]] = []
        (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))

    def add_layer(self, archive: Path, checksum: str) -> dict[str, Any]:
        shutil.copyfile(archive, self._blobs / checksum)
        size = archive.stat().st_size
        return {"mediaType": f"{MEDIA}.layer.v1.tar", "digest": f"sha256:{checksum}", "size": size}

    def add_image(self, name: str, tag: str, layers: list[dict[str, Any]], **config: Any) -> dict[str, Any]:
        """Returns the image's entry for the bundle's manifest."""
        rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
        settings = self._add_json(
            "config", {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        )
        manifest = self._add_json(
            "manifest",
            {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json", "config": settings, "layers": layers},
        )
        self._manifests.append({**manifest, "annotations": {"org.opencontainers.image.ref.name": name}})
        (self._folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": self._manifests}))
        blobs = [part["digest"].removeprefix("sha256:") for part in (manifest, settings, *layers)]
        return {"tag": tag, "digest": manifest["digest"], "blobs": blobs}

    def _add_json(self, kind: str, document: dict[str, Any]) -> dict[str, Any]:
        data = json.dumps(document, sort_keys=True).encode()
        checksum = hashlib.sha256(data).hexdigest()
        (self._blobs / checksum).write_bytes(data)
        return {"mediaType": f"{MEDIA}.{kind}.v1+json", "digest": f"sha256:{checksum}", "size": len(data)}
