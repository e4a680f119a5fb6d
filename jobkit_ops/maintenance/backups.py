"""The folder of backups.

Each backup is a folder named after its time, with etcd's snapshot, the keys and accounts, and the registry's index.
The images' layers are beside them, once for all backups that have the same key. Everything but the manifests is
encrypted. A backup appears only when it is complete. Format 1 was the same without encryption.

The folder outlives a reset, so it can hold the backups of several clusters. An empty file in each backup names its
cluster. Unlike a field of the manifest, that name shows in a listing and survives damage.
"""

from __future__ import annotations

import json
import re
import shutil
import tarfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .encryption import SUFFIX, Unreadable, checksum, encrypting
from .host import Failure, Host, Outcome, new_file, size_in_words

FORMAT = 2
NAME = re.compile(r"\d{8}T\d{6}Z")
MANIFEST, SNAPSHOT, SECRETS, INDEX = "manifest.json", "etcd.db", "secrets.tar", "registry.tar"
PARTS = (SNAPSHOT, SECRETS, INDEX)
PLAIN_LAYERS = "blobs"
CLUSTER_MARK = "cluster-"
ACCOUNTS = "etc/jobkit/registry/accounts"
# Only what cannot be made again. site.yml issues the servers' certificates, for the names that they have by then.
SECRET_FILES = (
    *(f"etc/kubernetes/pki/{ca}.{kind}" for ca in ("ca", "front-proxy-ca", "etcd/ca") for kind in ("crt", "key")),
    "etc/kubernetes/pki/sa.key",
    "etc/kubernetes/pki/sa.pub",
    "etc/jobkit/pki",
    ACCOUNTS,
)


class Damaged(Failure):
    """A backup's own files are missing or have changed."""


@dataclass(frozen=True)
class Backup:
    folder: Path
    manifest: dict[str, Any]

    @property
    def public_key(self) -> str:
        """The key that the backup is encrypted to. It is empty if the backup is not encrypted."""
        return str(self.manifest.get("public_key", ""))

    def part(self, name: str) -> Path:
        return self.folder / (name + SUFFIX if self.public_key else name)

    @property
    def layers(self) -> dict[str, str]:
        """The path of each layer in the folder of backups, by the layer's checksum."""
        return {blob: layer_path(blob, self.public_key) for blob in self.manifest["blobs"]}


def layer_path(blob: str, public_key: str) -> str:
    return f"layers-{public_key[-16:]}/{blob}{SUFFIX}" if public_key else f"{PLAIN_LAYERS}/{blob}"


def names(host: Host) -> list[str]:
    """Return the names of all clusters' backups, oldest first."""
    # The folder is never made here. Under a lost mount it would be made on this host's own disk.
    if not host.backup_dir.is_dir():
        raise Failure(f"There is no folder {host.backup_dir}. Mount its file system, or check maintenance_backup_dir.")
    return sorted(path.name for path in host.backup_dir.iterdir() if NAME.fullmatch(path.name))


def clusters_in(paths: Iterable[str]) -> dict[str, str]:
    """Return the cluster of each backup that names one, given the paths in a folder of backups."""
    marks = (path.partition(f"/{CLUSTER_MARK}") for path in paths)
    return {name: cluster for name, _, cluster in marks if cluster and NAME.fullmatch(name)}


def clusters(host: Host) -> dict[str, str]:
    return clusters_in(f"{path.parent.name}/{path.name}" for path in host.backup_dir.glob(f"*/{CLUSTER_MARK}*"))


def expired(host: Host, available: Iterable[str], cluster_of: dict[str, str], keep: int) -> set[str]:
    """Return this cluster's backups beyond the newest `keep`. One that names no cluster may be another's, and stays."""
    own = sorted(name for name in available if cluster_of.get(name) == host.cluster_id)
    return set(own[: -max(keep, 1)])


def latest(host: Host, available: list[str], cluster_of: dict[str, str]) -> str:
    """Return the newest backup that may be this cluster's. If there is none, return the newest of all."""
    own = [name for name in available if cluster_of.get(name, host.cluster_id) == host.cluster_id]
    return max(own if own and host.cluster_id else available)


def listing(host: Host) -> str:
    """Return a line for each backup, with a remark on those that are never removed automatically."""
    cluster_of, remarks = clusters(host), {host.cluster_id: "", None: "  an earlier release's"}
    return "\n".join(name + remarks.get(cluster_of.get(name), "  another cluster's") for name in names(host))


def read(folder: Path, verify: bool = False) -> Backup:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["format"] > FORMAT:
            raise Failure(f"The backup {folder.name} was made by a newer release of jobkit. Restore it with that.")
        if missing := {"host", "kubernetes", "files", "blobs"} - manifest.keys():
            raise ValueError(f"its manifest lacks {min(missing)}")
        for file, expected in manifest["files"].items():
            if verify and checksum(folder / file) != expected:
                raise ValueError(f"{file} differs from its checksum")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"The backup {folder.name} is damaged ({error}).") from None
    return Backup(folder, manifest)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    with new_file(folder / MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1).encode())


def create(host: Host, keep: int, public_key: str, save_etcd: Callable[[Host, Path], None]) -> Outcome:
    earlier = names(host)
    while (name := time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())) in earlier:
        time.sleep(0.1)
    scratch = host.backup_dir / ".partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    # In this order, every image that a saved job names is indexed, and every indexed layer is saved.
    with host.private_scratch() as private:
        save_etcd(host, private / SNAPSHOT)
        with encrypting(scratch / (SNAPSHOT + SUFFIX), public_key) as stream:
            checksum(private / SNAPSHOT, stream.write)
    _pack(scratch / (SECRETS + SUFFIX), public_key, host.root, SECRET_FILES)
    _pack(scratch / (INDEX + SUFFIX), public_key, host.registry_store, ["repositories"])
    stored = sorted(path.parent.name for path in host.registry_store.glob("blobs/sha256/*/*/data"))
    copied, damaged = 0, []
    for blob in stored:
        try:
            copied += save_layer(host, blob, host.blob(blob), public_key)
        except Unreadable:
            damaged += [] if (host.backup_dir / layer_path(blob, public_key)).exists() else [blob]
    mark = CLUSTER_MARK + host.cluster_id
    (scratch / mark).touch(mode=0o600)
    manifest = {
        "format": FORMAT,
        "host": host.name,
        "kubernetes": host.image_of("kube-apiserver").rpartition(":")[2],
        "public_key": public_key,
        "files": {file: checksum(scratch / file) for file in (mark, *(part + SUFFIX for part in PARTS))},
        "blobs": sorted(set(stored) - set(damaged)),
    }
    write_manifest(scratch, manifest)
    scratch.rename(host.backup_dir / name)
    _prune(host, keep, name)
    made = f"Made the backup {name} in {host.backup_dir}, with {size_in_words(copied)} of new image layers."
    return Outcome(True, made + left_out(damaged))


def save_layer(host: Host, blob: str, source: Path, public_key: str) -> int:
    """Encrypt a layer unless the backups have it, and return the bytes added. A damaged one is Unreadable."""
    target, size = host.backup_dir / layer_path(blob, public_key), source.stat().st_size
    # Encryption only adds to a file, so one that is no larger has been cut short.
    if target.exists() and target.stat().st_size > size:
        return 0
    with encrypting(target, public_key) as stream:
        if checksum(source, stream.write) != blob:
            raise Unreadable(blob)
    return size


def left_out(damaged: list[str]) -> str:
    """Return a sentence that names the damaged layers. They fail nothing: one must not cost the whole cluster."""
    if not damaged:
        return ""
    listed = ", ".join(f"sha256:{blob[:12]}" for blob in damaged[:10])
    return f" Left out {len(damaged)} damaged or missing layer(s), whose images must be pushed again: {listed}."


def _pack(target: Path, public_key: str, root: Path, members: Iterable[str]) -> None:
    with encrypting(target, public_key) as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        for member in members:
            archive.add(root / member, member, filter=lambda entry: None if "/_uploads" in entry.name else entry)


def _prune(host: Host, keep: int, newest: str) -> None:
    # If the clock has gone back, the backup that was just made does not have the last name.
    for name in expired(host, names(host), clusters(host), keep) - {newest}:
        shutil.rmtree(host.backup_dir / name)
    kept = names(host)
    # While any manifest cannot be read, no layer is known to be unneeded.
    with suppress(Failure):
        needed = {host.backup_dir / path for name in kept for path in read(host.backup_dir / name).layers.values()}
        for path in set(host.backup_dir.glob("layers-*/*")) - needed:
            path.unlink()
