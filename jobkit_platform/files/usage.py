"""Measures what takes the room on a volume. Each function yields its findings in parts, since it can take minutes."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobkit.model.volume import (
    ARCHIVES,
    BLOBS,
    CHECKPOINTS,
    CODE,
    ELEMENTS,
    ENVIRONMENTS,
    INTERNAL,
    JOB_FOLDER_PATTERN,
    JOBS,
    LOGS,
    OUTPUT,
)
from jobkit_platform.common.portable import nfs, room
from jobkit_platform.files import retention, uploads
from jobkit_platform.files.volume import ServedVolume

Part = dict[str, Any]
FILES_IN_A_PART = 5000
SHARED_KINDS = {ENVIRONMENTS: uploads.BUILT, ARCHIVES: uploads.UNPACKED, INTERNAL: "jobkit's own"}


class Meter:
    """It counts a file with several names only once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._done: set[str] = set()

    def parts(self, top: Path, **labels: str) -> Iterator[Part]:
        """Leave out whatever an earlier call has measured as a whole."""
        waiting, size, count = [str(top)], 0, 0
        while waiting:
            if (path := waiting.pop()) in self._done:
                continue
            with nfs.unless_vanished():
                found = os.lstat(path)
                if stat.S_ISDIR(found.st_mode):
                    waiting += (f"{path}/{name}" for name in os.listdir(path))
                elif found.st_ino in self._seen:
                    continue
                elif found.st_nlink > 1:
                    self._seen.add(found.st_ino)
                size += found.st_blocks * 512
            if (count := count + 1) % FILES_IN_A_PART == 0:
                yield labels | {"bytes": size}
                size = 0
        self._done.add(str(top))
        yield labels | {"bytes": size}


def sizes(volume: ServedVolume, paths: list[str]) -> Iterator[Part]:
    for path in paths:
        yield from Meter().parts(volume.path(os.path.dirname(path)) / os.path.basename(path), path=path)


def survey(volume: ServedVolume, listings: dict[str, list[str]]) -> Iterator[Part]:
    """`listings` has the checksums that jobs name, by the kind of thing that they list."""
    root, meter = volume.root, Meter()
    kinds = {blob: kind for kind, checksums in listings.items() for blob in uploads.blobs_of(root, checksums)}
    for blob in root.glob(f"{BLOBS}/*/*"):
        yield from meter.parts(blob, kind=kinds.get(blob.name, "uploads that no job names"))
    for place, kind in SHARED_KINDS.items():
        yield from meter.parts(root / place, kind=kind)
    for folder in root.glob(f"{JOBS}/*"):
        if re.fullmatch(JOB_FOLDER_PATTERN, name := f"{JOBS}/{folder.name}") and not folder.is_symlink():
            for kind in (CHECKPOINTS, OUTPUT, CODE, LOGS):
                for path in (folder / kind, *folder.glob(f"{ELEMENTS}/*/{kind}")):
                    yield from meter.parts(path, folder=name, kind=kind)
            yield from meter.parts(folder, folder=name, kind="jobkit's own")
    for path in root.iterdir():
        yield from meter.parts(path, kind=f":{path.name}")
    yield {"quotaBytes": room.quota(root), "freeBytes": room.free(root)}


def room_left(volume: ServedVolume) -> Part:
    quota = room.quota(volume.root)
    used = quota - room.measure(volume.root).free if quota else None
    return {"quotaBytes": quota, "usedBytes": used, "freeBytes": room.free(volume.root)}


def clean(volume: ServedVolume, seconds: float, listings: list[str], dry_run: bool) -> Iterator[Part]:
    meter = Meter()
    for kind, path in uploads.unneeded(volume.root, seconds, listings):
        yield from meter.parts(path, kind=kind)
        if not dry_run:
            retention.discard(volume.root, path)
    if not dry_run:
        retention.empty_trash(volume.root)
    for _, path in uploads.unneeded(volume.root, 0, listings) if seconds else ():
        yield from meter.parts(path, spared="yes")
