"""The volume's end of `jobkit scrub`. The client says which uploads are secret; this puts links in their place."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobkit.model import Json
from jobkit.model.volume import BLOBS, CODE, ELEMENTS, JOBS, MEMOS, SHARED_FILES
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import blob_path, remove, replacing, unpacked_archive
from jobkit_platform.files.links import resolved
from jobkit_platform.files.volume import ServedVolume

HEAD_BYTES = 1 << 14
# An upload's listing comes last, so a younger blob that none names may still get one.
UPLOAD_SECONDS = 86400


def _listings(root: Path) -> Iterator[tuple[Path, Json, bool]]:
    """Yield each listing with its files, and whether it is of code. Those of packages and weights have more fields."""
    for blob in root.glob(f"{BLOBS}/*/[!.]*"):
        with suppress(FileNotFoundError, ValueError), blob.open("rb") as file:
            if (head := file.read(HEAD_BYTES)).startswith(b'{"') and b'"files": {' in head:
                listing = json.loads(head + file.read())
                files = listing.get("files") if "format" in listing else None
                if isinstance(files, dict) and all(isinstance(entry, dict) for entry in files.values()):
                    yield blob, files, len(listing) == 2


def _blob_of(entry: Json) -> str:
    return str(entry.get("sha256") or entry.get("archive") or "")


def uploads(volume: ServedVolume) -> list[Json]:
    """Return each file that was ever sent as code, once for each of its names."""
    found: dict[tuple[str, str, bool], Json] = {}
    for _, files, is_code in _listings(volume.root):
        for name, entry in files.items() if is_code else ():
            if (blob := _blob_of(entry)) and (key := (name, blob, "archive" in entry)) not in found:
                with suppress(FileNotFoundError):
                    size = blob_path(volume.root, blob).stat().st_size
                    found[key] = {"name": name, "blob": blob, "size": size, "archive": "archive" in entry}
    return list(found.values())


def scrub(volume: ServedVolume, secrets: list[Json], spared_listings: list[str], spared_folders: list[str]) -> Json:
    """Replace secret uploads, and their copies in jobs' folders, with links.

    Each of `secrets` is one of `uploads`, with the `entry` that replaces it and the `files` that it gave.
    Each step can be repeated, and the listings change last, so a run that was cut short is finished by the next.
    """
    root, listings = volume.root, list(_listings(volume.root))
    by_key = {(it["name"], it["blob"], it["archive"]): it for it in secrets}
    in_use = {
        _blob_of(entry)
        for blob, files, is_code in listings
        if blob.name in spared_listings or not is_code
        for entry in files.values()
    }
    jobs = [job for job in root.glob(f"{JOBS}/*") if str(job.relative_to(root)) not in spared_folders]
    folders = [folder for job in jobs for folder in (job / CODE, *job.glob(f"{ELEMENTS}/*/{CODE}"))]
    removed, edited = 0, []
    for secret in secrets:
        places = folders
        if secret["archive"] and secret["name"] != ".":
            places = [] if secret["blob"] in in_use else [unpacked_archive(root, secret["blob"])]
        for folder, file in ((folder, file) for folder in places for file in secret["files"]):
            path = folder / file["name"]
            if nfs.exists(path) and path.is_file() and resolved(path) == path and path.is_relative_to(root):
                if _checksum(path) != file["sha256"]:
                    edited.append(path)
                    continue
                with replacing(path) as link:
                    link.symlink_to(file["link"])
                removed += 1
    named = set()
    for blob, files, is_code in listings:
        if is_code and blob.name not in spared_listings:
            keys = {name: (name, _blob_of(entry), "archive" in entry) for name, entry in files.items()}
            if changes := {name: by_key[key]["entry"] for name, key in keys.items() if key in by_key}:
                # A job's spec.code cannot change, so the listing keeps a checksum that is no longer its own.
                with replacing(blob) as scratch:
                    scratch.write_text(json.dumps({"format": 1, "files": (files := files | changes)}))
        named |= {blob.name, *map(_blob_of, files.values())}
    named.update(blob for memo in root.glob(f"{MEMOS}/[!.]*") for blob in _blobs_in(memo))
    secret_blobs = {secret["blob"] for secret in secrets}
    for blob in root.glob(f"{BLOBS}/*/*"):
        with suppress(FileNotFoundError):
            abandoned = time.time() - blob.stat().st_mtime > UPLOAD_SECONDS
            if blob.name not in named and (blob.name in secret_blobs or abandoned):
                remove(root / SHARED_FILES / blob.name)
                blob.unlink()
                removed += blob.name in secret_blobs
    return {"removed": removed, "edited": sorted({os.path.relpath(it, root) for it in edited if not it.is_symlink()})}


def _blobs_in(memo: Path) -> list[str]:
    with suppress(OSError, ValueError):
        return list(json.loads(memo.read_bytes()).get("blobs", []))
    return []


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
