"""Chooses a backup, and puts its keys, accounts and images back."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from . import backups
from .backups import ACCOUNTS, INDEX, PARTS, SECRETS, Backup, Damaged
from .credentials import Record
from .encryption import Unreadable, checksum, decrypt
from .host import Failure, Host, Outcome, new_file, size_in_words


def choose(host: Host, name: str, kubernetes: str, private_key: str) -> Backup:
    """Return the backup of that name, or the `latest`, if it is intact and suits this host, version and key."""
    available = backups.names(host)
    if not available:
        raise Failure(f"There is no backup in {host.backup_dir}, or on another host. Check maintenance_backup_dir.")
    if name != "latest" and name not in available:
        raise Failure(f"There is no backup {name}. Choose from: {', '.join(available)}.")
    name = backups.latest(host, available, backups.clusters(host)) if name == "latest" else name
    try:
        backup = backups.read(host.backup_dir / name, verify=True)
    except Damaged as error:
        others = ", ".join(other for other in available if other != name) or "there is none"
        raise Failure(f"{error} Choose another: {others}.") from None
    if backup.manifest["host"] != host.name:
        raise Failure(
            f"The backup {name} is of {backup.manifest['host']}. Give the control host that name in the inventory."
        )
    # The workers still run the backup's version, and only an upgrade may change theirs.
    if (version := backup.manifest["kubernetes"]) != kubernetes:
        raise Failure(
            f"The backup {name} is of Kubernetes {version}, and the bundle has {kubernetes}. "
            f"Build the bundle with `--kubernetes {version.removeprefix('v')}`."
        )
    _check_key(backup, private_key)
    return backup


def _check_key(backup: Backup, private_key: str) -> None:
    fix = (
        f"It needs the key whose public half is {backup.public_key}. Put that backup.key in the inventory's state "
        "folder, or name it with `-e maintenance_backup_key_file=FILE`. The cluster was not changed."
    )
    if backup.public_key and not private_key.strip():
        raise Failure(f"The backup {backup.folder.name} is encrypted, and there is no key. {fix}")
    try:
        for part in PARTS:
            decrypt(backup.part(part), private_key)
    except Unreadable:
        raise Failure(f"The backup {backup.folder.name} is encrypted to another key. {fix}") from None


def extract(backup: Backup, part: str, private_key: str, folder: Path) -> Path:
    with new_file(folder / part) as file:
        decrypt(backup.part(part), private_key, file.write)
    return folder / part


def restore_files(host: Host, backup: Backup, private_key: str, record: Record) -> Outcome:
    """Put back the keys, the passwords that are still valid, and the images. Images that are newer stay."""

    def is_valid(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> bool:
        folder, _, account = entry.name.rpartition("/")
        content = archive.extractfile(entry) if folder == ACCOUNTS else None
        return not content or record.has_password(account, content.read())

    with host.private_scratch() as private:
        _unpack(extract(backup, SECRETS, private_key, private), host.root, is_valid)
        _unpack(extract(backup, INDEX, private_key, private), host.registry_store, lambda *_: True)
    copied, damaged = 0, []
    for blob, path in backup.layers.items():
        # The encryption of an old backup may have been cut off half way.
        places = (host.backup_dir / path, host.backup_dir / backups.layer_path(blob, ""))
        try:
            copied += _restore_layer(blob, next(filter(Path.exists, places), None), host.blob(blob), private_key)
        except Unreadable:
            damaged.append(blob)
    owner = host.registry_data_dir.stat()
    for file in host.registry_data_dir.rglob("*"):
        os.lchown(file, owner.st_uid, owner.st_gid)
    done = f"Restored the keys, the accounts and {size_in_words(copied)} of image layers."
    return Outcome(True, done + backups.left_out(damaged))


def _restore_layer(blob: str, source: Path | None, target: Path, private_key: str) -> int:
    if target.exists() and checksum(target) == blob:
        return 0
    with new_file(target, 0o644) as file:
        if not source or decrypt(source, private_key, file.write) != blob:
            raise Unreadable(blob)
    return target.stat().st_size


def _unpack(source: Path, root: Path, wanted: Callable[[tarfile.TarFile, tarfile.TarInfo], bool]) -> None:
    with tarfile.open(source) as archive:
        # Newer Pythons would drop the owners and modes.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(root, [entry for entry in archive.getmembers() if wanted(archive, entry)])
