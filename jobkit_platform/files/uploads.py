"""Finds the uploads, and the things made from them, that no job names any more."""

import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from jobkit.model.volume import ARCHIVES, BLOBS, CODE, ENVIRONMENTS, INTERNAL, MEMOS, SHARED_FILES, SHARED_LINKS
from jobkit_platform.common.portable.storage import blob_path, unpacked_archive
from jobkit_platform.files.links import resolved

ENVIRONMENT_NAME = re.compile(r"\.?([0-9a-f]{64})(?:\.lock|\.partial)?")
_SHARED = re.compile(rf"/{SHARED_FILES}/(?P<file>\w{{64}})/|/{ARCHIVES}/(?P<archive>\w{{32}})(?P<inside>/.)?")
UPLOADS, BUILT, UNPACKED = "uploaded files", "environments", "unpacked archives"
# An archive's files are all older than its folder, unless a job of release 0.1.0 has written among them.
CLOCK_TOLERANCE_SECONDS = 2


class Unneeded(NamedTuple):
    kind: str
    path: Path


def unused_for(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def blobs_of(root: Path, listings: Collection[str]) -> set[str]:
    """Return the listings, and every blob that they name."""
    found = set(listings)
    for checksum in listings:
        with suppress(FileNotFoundError):
            entries = json.loads(blob_path(root, checksum).read_text())["files"].values()
            found |= {entry[key] for entry in entries for key in ("sha256", "archive", "was") if key in entry}
    return found


def unneeded(root: Path, seconds: float, listings: Collection[str]) -> Iterator[Unneeded]:
    """Yield what no listing names and no submit has used for that long. Each is checked just before it is yielded."""
    needed, kept = blobs_of(root, listings), set()
    linked = cache(partial(_linked_by_programs, root))
    for path in root.glob(f"{BLOBS}/*/*"):
        with suppress(OSError):
            if path.name in needed or unused_for(path) < seconds:
                kept.add(path.name)
            elif _can_be_linked(root, path.name) and linked() & {path.name, path.name[:32]}:
                kept.add(path.name)
                os.utime(path)  # The volume is then not searched again until it is next due.
            else:
                yield Unneeded(UPLOADS, path)
    kept |= needed
    for path in root.glob(f"{MEMOS}/*"):
        with suppress(OSError, ValueError):
            memo = json.loads(path.read_bytes())
            # The memo of a stored job's packages stays, so that the same requirements keep giving the same ones.
            if unused_for(path) > seconds and memo.get("listing") not in listings and not memo.get("lasting"):
                yield Unneeded(UPLOADS, path)
    for path in root.glob(f"{SHARED_FILES}/*"):
        if path.name not in kept and _is_old(path, seconds):
            yield Unneeded(UPLOADS, path)
    for path in root.glob(f"{ENVIRONMENTS}/*"):
        if (name := ENVIRONMENT_NAME.fullmatch(path.name)) and name[1] not in kept and _is_old(path, seconds):
            yield Unneeded(BUILT, path)
    starts = {checksum[:32] for checksum in kept}
    for path in root.glob(f"{ARCHIVES}/*"):
        is_ours = re.fullmatch("[0-9a-f]{32}", path.name) and resolved(path) == path
        if is_ours and path.name not in starts and _is_old(path, seconds) and _is_as_unpacked(path):
            yield Unneeded(UNPACKED, path)


def _can_be_linked(root: Path, checksum: str) -> bool:
    return (root / SHARED_FILES / checksum).exists() or unpacked_archive(root, checksum).exists()


def _linked_by_programs(root: Path) -> set[str]:
    """Return the shared files and archives that a link leads to, apart from the links that jobs were given.

    A program that copies part of its project to its output, as with `cp -r`, has copied only the link.
    """
    found, given = set(), set()
    for place, folders, files in os.walk(root):
        if place == str(root):
            folders[:] = set(folders) - {INTERNAL, ARCHIVES}
        if SHARED_LINKS in files:
            names = Path(place, SHARED_LINKS).read_text(errors="surrogateescape").split("\0")
            given |= {f"{place}/{CODE}/{name}" for name in names}
        for path in (f"{place}/{name}" for name in (*folders, *files)):
            with suppress(OSError):
                if path not in given and (shared := _SHARED.search(os.readlink(path))):
                    is_given_archive = shared["archive"] and not shared["inside"] and f"/{CODE}/" in path
                    found |= set() if is_given_archive else {shared["file"] or shared["archive"]}
    return found


def _is_old(path: Path, seconds: float) -> bool:
    """A job that was submitted while the blobs were being searched may have made this."""
    with suppress(OSError):
        return time.time() - path.lstat().st_ctime >= min(seconds, 3600)
    return False


def _is_as_unpacked(folder: Path) -> bool:
    with suppress(OSError):
        made = folder.stat().st_ctime + CLOCK_TOLERANCE_SECONDS
        files = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
        return all(file.lstat().st_ctime <= made or file.suffix == ".pyc" for file in files)
    return False
