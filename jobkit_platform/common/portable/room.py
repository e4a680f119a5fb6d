"""Tells a quota that is used up from a disk that is full, and says what to do about each.

XFS gives ENOSPC for both. But statvfs of a folder shows the folder's quota, and statvfs of a file shows the disk.
"""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MAX_FOLDERS_SEARCHED = 200


class Room(NamedTuple):
    size: int
    free: int


class Shortage(NamedTuple):
    is_quota: bool
    message: str


def measure(path: Path) -> Room:
    """Return the room at a path, or in the nearest folder above it that exists."""
    try:
        found = os.statvfs(path)
    except FileNotFoundError:
        return measure(path.parent)
    return Room(found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize)


def _of_disk(folder: Path, top: Path) -> Room | None:
    for start in (folder, top):
        for place, _, names in islice(os.walk(start), MAX_FOLDERS_SEARCHED):
            for file in (Path(place, name) for name in names):
                with suppress(OSError):
                    if file.is_file() and not file.is_symlink():
                        return measure(file)
    with suppress(OSError):  # A new volume has no file to ask about.
        (file := top / f".probe-{os.urandom(8).hex()}").touch()
        try:
            return measure(file)
        finally:
            file.unlink()
    return None


def quota(top: Path) -> int | None:
    room, disk = measure(top), _of_disk(top, top)
    return room.size if disk and room.size < disk.size else None


def free(top: Path) -> int:
    return min(room.free for room in (measure(top), _of_disk(top, top)) if room)


def _amount(size: int) -> str:
    power = min(4, max(1, (size.bit_length() - 1) // 10))
    return f"{round(size / 1024**power, 1):g} {'KMGT'[power - 1]}iB"


def explain(folder: Path, top: Path, is_quota: bool = False, shared_name: str = "") -> Shortage:
    """Say why a write below `folder`, on the volume at `top`, found no room. `is_quota` means that EDQUOT was seen."""
    room, disk = measure(folder), _of_disk(folder, top)
    name = f"the shared volume {shared_name}" if shared_name else "your volume"
    fix = (
        "delete files there from a job or a notebook"
        if shared_name
        else "see `jobkit du`, and use `jobkit rm JOB --purge` or `jobkit rm :PATH`"
    )
    # The failed write may have been cleaned away since, so the limit that it met is the one with less room left.
    if disk and room.size < disk.size and (room.free < disk.free or is_quota):
        cause = f"its quota is {_amount(room.size)}, with {_amount(room.free)} left"
    elif is_quota:
        cause = "the file server's quota for it is used up"
    else:
        cause = f"its whole disk of {_amount((disk or room).size)} has {_amount((disk or room).free)} left"
        return Shortage(False, f"{name} is full: {cause}. Tell your operator. To free some room yourself, {fix}")
    return Shortage(True, f"{name} is full: {cause}. To free room, {fix}, or ask your operator for a larger quota")
