"""NVIDIA's container toolkit, as an apt repository for GPU hosts, and its device plugin."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from jobkit_ops.bundle import debian, download, mirrors, pull
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, run

NVIDIA = PINS["nvidia"]
FOLDER = "stable/deb/amd64"


def parts() -> Parts:
    site = mirrors.url_of("nvidia")
    index = _signed_index(site)
    debs = {}
    for name, version in NVIDIA["packages"].items():
        if (name, version) not in index:
            raise OpsError(f"{download.shown(site)} has no {name} {version}. Refresh the mirror, or edit pins.toml.")
        file, checksum = index[name, version]
        debs[file] = download.file(f"{site}/{FOLDER}/{file}", checksum)
    downloads = {f"nvidia/{FOLDER}/{file}": path.name for file, path in debs.items()}

    def build(folder: Path) -> None:
        (folder / "packages").mkdir()
        for file, path in debs.items():
            shutil.copyfile(path, folder / "packages" / file)
        debian.write_index(folder)

    toolkit = Parts(repositories={"nvidia": built("nvidia", downloads, build)}, downloads=downloads)
    return toolkit | pull.image(NVIDIA["device_plugin"], name="nvidia-device-plugin")


def _signed_index(site: str) -> dict[tuple[str, str], tuple[str, str]]:
    """Return the file and checksum of each package and version, from an index that NVIDIA's pinned key has signed."""
    release = _verified(download.small(f"{site}/{FOLDER}/InRelease"), download.small(f"{site}/gpgkey"))
    if release is None:
        raise OpsError(f"The index at {download.shown(site)} is not signed by NVIDIA's key, {NVIDIA['key']}.")
    index = download.small(f"{site}/{FOLDER}/Packages")
    if hashlib.sha512(index).hexdigest() not in release and hashlib.sha256(index).hexdigest() not in release:
        raise OpsError(f"Packages at {download.shown(site)} is not the one that NVIDIA signed. Refresh the mirror.")
    stanzas = (dict(re.findall(r"^(\w+): (.*)", text, re.MULTILINE)) for text in index.decode().strip().split("\n\n"))
    return {(s["Package"], s["Version"]): (Path(s["Filename"]).name, s["SHA256"]) for s in stanzas}


def _verified(signed: bytes, key: bytes) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "key").write_bytes(key)
        (home / "signed").write_bytes(signed)
        gpg = ("gpg", "--homedir", folder, "--batch", "--no-autostart")
        run(*gpg, "--version")  # A missing gpg must not be reported as a bad signature.
        try:
            run(*gpg, "--import", home / "key")
            status = run(*gpg, "--status-fd=1", "--output", home / "text", "--decrypt", home / "signed")
        except OpsError:
            return None
        by_pinned_key = re.search(rf"^\[GNUPG:\] VALIDSIG .* {NVIDIA['key']}$", status, re.MULTILINE)
        return (home / "text").read_text() if by_pinned_key else None
