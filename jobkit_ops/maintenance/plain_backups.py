"""Encrypts the backups of format 1 where they lie. It can be cut off at any line, and they still restore."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from . import backups
from .backups import PARTS, PLAIN_LAYERS
from .encryption import SUFFIX, Unreadable, checksum, encrypting
from .host import Host, Outcome


def encrypt(host: Host, public_key: str) -> Outcome:
    folders = [host.backup_dir / name for name in backups.names(host)]
    plain = [folder for folder in folders if any((folder / part).exists() for part in PARTS)]
    leftovers = [path for name in (".partial", PLAIN_LAYERS) if (path := host.backup_dir / name).exists()]
    for folder in plain:
        _encrypt_parts(folder, public_key)
    # One by one, so that the disk need not hold them all twice.
    for layer in host.backup_dir.glob(f"{PLAIN_LAYERS}/[0-9a-f]*"):
        with suppress(Unreadable):
            backups.save_layer(host, layer.name, layer, public_key)
        layer.unlink()
    for folder in leftovers:
        shutil.rmtree(folder)
    return Outcome(bool(plain or leftovers), f"Encrypted {len(plain)} earlier backup(s)." if plain else "")


def _encrypt_parts(folder: Path, public_key: str) -> None:
    try:
        manifest = backups.read(folder).manifest
    except backups.Damaged:
        manifest = {}
    present = [folder / part for part in PARTS if (folder / part).exists()]
    if "public_key" not in manifest:
        # A part that was damaged or missing must not become sound by getting a new checksum.
        files = {part + SUFFIX: "damaged" for part in PARTS}
        for part in present:
            target = part.with_name(part.name + SUFFIX)
            with encrypting(target, public_key) as stream:
                found = checksum(part, stream.write)
            if found == manifest.get("files", {}).get(part.name):
                files[target.name] = checksum(target)
        if manifest:
            changes = {"format": backups.FORMAT, "public_key": public_key, "files": files}
            backups.write_manifest(folder, {**manifest, **changes})
    for part in present:
        part.unlink()
