"""The folder of backups.

Each backup is a folder named after its time, with etcd's snapshot, the keys and accounts, and the registry's index.
The images' layers are in `blobs/` beside them, once for all backups. A backup appears only when it is complete.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tarfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .host import Failure, Host, Outcome, size_in_words

FORMAT = 1
NAME = re.compile(r"\d{8}T\d{6}Z")
MANIFEST, SNAPSHOT, SECRETS, INDEX = "manifest.json", "etcd.db", "secrets.tar", "registry.tar"
# Only what cannot be made again. site.yml issues the servers' certificates, for the names that they have by then.
SECRET_FILES = (
    *(f"etc/kubernetes/pki/{ca}.{kind}" for ca in ("ca", "front-proxy-ca", "etcd/ca") for kind in ("crt", "key")),
    "etc/kubernetes/pki/sa.key",
    "etc/kubernetes/pki/sa.pub",
    "etc/jobkit/pki",
    "etc/jobkit/registry/accounts",
)


@dataclass(frozen=True)
class Backup:
    folder: Path
    manifest: dict[str, Any]


def names(host: Host) -> list[str]:
    """Oldest first."""
    # Never made here: under a lost mount it would be made on this host's own disk.
    if not host.backup_dir.is_dir():
        raise Failure(f"There is no folder {host.backup_dir}. Mount its file system, or check maintenance_backup_dir.")
    return sorted(path.name for path in host.backup_dir.iterdir() if NAME.fullmatch(path.name))


def create(host: Host, keep: int, save_etcd: Callable[[Host, Path], None]) -> Outcome:
    earlier = names(host)
    while (name := time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())) in earlier:
        time.sleep(0.1)
    scratch = host.backup_dir / ".partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    # In this order, every image that a saved job names is indexed, and every indexed layer is saved.
    save_etcd(host, scratch / SNAPSHOT)
    _pack(scratch / SECRETS, host.root, SECRET_FILES)
    _pack(scratch / INDEX, host.registry_store, ["repositories"])
    stored = sorted(path.parent.name for path in host.registry_store.glob("blobs/sha256/*/*/data"))
    copied, damaged = _copy_blobs({blob: (host.blob(blob), host.backup_dir / "blobs" / blob) for blob in stored})
    manifest = {
        "format": FORMAT,
        "host": host.name,
        "kubernetes": host.image_of("kube-apiserver").rpartition(":")[2],
        "files": {file: _checksum(scratch / file) for file in (SNAPSHOT, SECRETS, INDEX)},
        "blobs": sorted(set(stored) - set(damaged)),
    }
    (scratch / MANIFEST).write_text(json.dumps(manifest, indent=1))
    for file in scratch.iterdir():
        file.chmod(0o600)
        with file.open("rb") as written:
            os.fsync(written.fileno())
    scratch.rename(host.backup_dir / name)
    _prune(host, [*earlier[max(0, len(earlier) - keep + 1) :], name])
    made = f"Made the backup {name} in {host.backup_dir}, with {size_in_words(copied)} of new image layers."
    return Outcome(True, made + _left_out(damaged))


def choose(host: Host, name: str, kubernetes: str) -> Backup:
    """The backup of that name, or the `latest`, if it is intact and suits this host and version."""
    available = names(host)
    if not available:
        raise Failure(f"There is no backup in {host.backup_dir}. Check maintenance_backup_dir.")
    if name != "latest" and name not in available:
        raise Failure(f"There is no backup {name}. Choose from: {', '.join(available)}.")
    folder = host.backup_dir / (available[-1] if name == "latest" else name)
    others = ", ".join(other for other in available if other != folder.name) or "there is none"
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["format"] > FORMAT:
            raise Failure(f"The backup {folder.name} was made by a newer release of jobkit. Restore it with that.")
        for file, checksum in manifest["files"].items():
            if _checksum(folder / file) != checksum:
                raise ValueError(f"{file} differs from its checksum")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"The backup {folder.name} is damaged ({error}). Choose another: {others}.") from None
    if manifest["host"] != host.name:
        raise Failure(
            f"The backup {folder.name} is of {manifest['host']}. Give the control host that name in the inventory."
        )
    # The workers still run the backup's version, and only an upgrade may change theirs.
    if manifest["kubernetes"] != kubernetes:
        raise Failure(
            f"The backup {folder.name} is of Kubernetes {manifest['kubernetes']}, and the bundle has {kubernetes}. "
            f"Build the bundle with `--kubernetes {manifest['kubernetes'].removeprefix('v')}`."
        )
    return Backup(folder, manifest)


def restore_files(host: Host, backup: Backup) -> Outcome:
    """Images that the registry has gained since the backup stay."""
    _unpack(backup.folder / SECRETS, host.root)
    _unpack(backup.folder / INDEX, host.registry_store)
    pool = host.backup_dir / "blobs"
    copied, damaged = _copy_blobs({blob: (pool / blob, host.blob(blob)) for blob in backup.manifest["blobs"]})
    owner = host.registry_data_dir.stat()
    for path in host.registry_data_dir.rglob("*"):
        os.lchown(path, owner.st_uid, owner.st_gid)
    done = f"Restored the keys, the accounts and {size_in_words(copied)} of image layers."
    return Outcome(True, done + _left_out(damaged))


def _left_out(damaged: list[str]) -> str:
    """One bad layer must not cost the whole cluster."""
    if not damaged:
        return ""
    listed = ", ".join(f"sha256:{blob[:12]}" for blob in damaged[:10])
    return f" Left out {len(damaged)} damaged or missing layer(s), whose images must be pushed again: {listed}."


def _pack(target: Path, root: Path, members: Iterable[str]) -> None:
    with tarfile.open(target, "w") as archive:
        for member in members:
            archive.add(root / member, member, filter=lambda entry: None if "/_uploads" in entry.name else entry)


def _unpack(source: Path, root: Path) -> None:
    with tarfile.open(source) as archive:
        # Newer Pythons would drop the owners and modes.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(root)


def _checksum(path: Path, copy_to: Callable[[bytes], object] = len) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
            copy_to(chunk)
    return digest.hexdigest()


def _copy_blobs(wanted: dict[str, tuple[Path, Path]]) -> tuple[int, list[str]]:
    """Takes checksum -> source and target. Returns the bytes copied, and the blobs that are damaged or missing."""
    copied, damaged = 0, []
    for blob, (source, target) in wanted.items():
        if target.exists() and (not source.exists() or source.stat().st_size == target.stat().st_size):
            continue
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = target.with_name(".partial")
        with scratch.open("wb") as copy:
            intact = source.exists() and _checksum(source, copy.write) == blob
            copy.flush()
            os.fsync(copy.fileno())
        if intact:
            copied += scratch.stat().st_size
            scratch.replace(target)
        else:
            scratch.unlink()
            damaged += [] if target.exists() else [blob]
    return copied, damaged


def _prune(host: Host, kept: list[str]) -> None:
    for name in set(names(host)) - set(kept):
        shutil.rmtree(host.backup_dir / name)
    # While any manifest cannot be read, no layer is known to be unneeded.
    with suppress(OSError, ValueError, KeyError):
        needed = {
            blob for name in kept for blob in json.loads((host.backup_dir / name / MANIFEST).read_text())["blobs"]
        }
        for path in host.backup_dir.glob("blobs/*"):
            if path.name not in needed:
                path.unlink()
