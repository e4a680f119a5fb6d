"""Turns uploaded code, which is stored by content, into a job's own working folder."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jobkit_platform.common.portable.protocol import WRITABLE_VOLUME
from jobkit_platform.common.portable.storage import blob_path, unpacked_archive

from .python_hooks import site_folders, write_pth

Note = Callable[[str], None]
# More compilers would need memory that a small task lacks.
MAX_COMPILERS = 4


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    with lock.open("w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)  # On an NFS server, flock does not exclude the server's clients.
        yield


def compile_bytecode(python: str | Path, folder: Path) -> None:
    """Compile a folder that tasks can only read. Its sources cannot change, so imports need not check them."""
    workers = min(len(os.sched_getaffinity(0)), MAX_COMPILERS)
    options = ["-qq", f"-j{workers}", "-x", "/tests?/", "--invalidation-mode=unchecked-hash"]
    # Like pip, pass over files that were written for another Python.
    subprocess.run([python, "-I", "-m", "compileall", *options, folder], stdin=subprocess.DEVNULL, capture_output=True)


def make_once(target: Path, fill: Callable[[Path], None]) -> None:
    """Fill a folder unless it exists. Later tasks and attempts find it as the first task left it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.with_name(f".{target.name}.lock")):
        if target in target.parent.iterdir():
            return
        # Unlike `replacing`, this leaves an unfinished folder for the next task to delete, so that a halt is quick.
        scratch = target.with_name(f".{target.name}.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        fill(scratch)
        scratch.rename(target)


def _extract(volume: Path, checksum: str, folder: Path) -> None:
    from . import archives  # It is slow to import, and most jobs have no archive.

    archives.extract(blob_path(volume, checksum), folder)


def _shared_archive(volume: Path, checksum: str, name: str, note: Note) -> Path:
    """Unpack an archive once for all of the user's jobs, because an environment has tens of thousands of files."""

    def fill(folder: Path) -> None:
        note(f"unpacking {name}, once for all jobs that use this archive")
        _extract(volume, checksum, folder)
        for python in (*folder.glob("bin/python"), *folder.glob("*/bin/python")):
            for site in site_folders(python.parent.parent):
                if site.resolve().is_relative_to(folder.resolve()):
                    write_pth(site)
            with suppress(OSError):  # The environment may be for another role's image.
                compile_bytecode(python, python.parent.parent)

    target = unpacked_archive(volume, checksum)
    make_once(unpacked_archive(WRITABLE_VOLUME, checksum) if WRITABLE_VOLUME.is_dir() else target, fill)
    os.listdir(target.parent)  # This makes an NFS client forget that the folder was missing.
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
