"""Turns uploaded code, which is stored by content, into a job's own working folder."""

import fcntl
import json
import shutil
from collections.abc import Callable
from pathlib import Path

Note = Callable[[str], None]


def blob_path(volume: Path, checksum: str) -> Path:
    return volume / ".jobkit" / "blobs" / checksum[:2] / checksum


def make_once(target: Path, fill: Callable[[Path], None]) -> None:
    """The first task to arrive fills the folder. Later tasks and attempts find it as it was left."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # flock on an NFS server does not exclude its clients
        if target in target.parent.iterdir():
            return
        scratch = target.with_name(f".{target.name}.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        fill(scratch)
        scratch.rename(target)


def _extract(volume: Path, checksum: str, folder: Path) -> None:
    from . import archives  # slow to import, and most jobs have none

    archives.extract(blob_path(volume, checksum), folder)


def _shared_archive(volume: Path, checksum: str, name: str, note: Note) -> Path:
    """Unpacked once for all of the user's jobs: an environment has tens of thousands of files."""

    def fill(folder: Path) -> None:
        note(f"unpacking {name}, once for all jobs that use this archive")
        _extract(volume, checksum, folder)

    target = volume / "archives" / checksum[:32]
    make_once(target, fill)
    return target


def unpack_once(volume: Path, listing_checksum: str, target: Path, note: Note = lambda _: None) -> None:
    def fill(folder: Path) -> None:
        listing = json.loads(blob_path(volume, listing_checksum).read_text())
        for name, entry in listing["files"].items():
            path = folder / name
            if not path.resolve().is_relative_to(folder.resolve()):
                raise OSError(f"{name} lies outside the code folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            if "link" in entry:
                path.symlink_to(entry["link"])
            elif "archive" in entry and name == ".":
                _extract(volume, entry["archive"], folder)
            elif "archive" in entry:
                path.symlink_to(_shared_archive(volume, entry["archive"], name, note))
            elif "sha256" in entry:
                shutil.copyfile(blob_path(volume, entry["sha256"]), path)
                path.chmod(0o777 if entry.get("executable") else 0o666)
            else:
                path.mkdir(exist_ok=True)

    make_once(target, fill)
