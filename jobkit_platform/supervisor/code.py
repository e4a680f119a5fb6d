"""Turns uploaded code, which is stored by content, into a job's own working folder."""

import errno
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit.model.volume import SHARED_LINKS
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.protocol import WRITABLE_VOLUME
from jobkit_platform.common.portable.storage import blob_path, unpacked_archive

from . import large_files
from .python_hooks import site_folders, write_pth

Note = Callable[[str], None]
# More compilers would need memory that a small task lacks.
MAX_COMPILERS = 4


def read_listing(volume: Path, checksum: str) -> Any:
    nfs.refresh(blob := blob_path(volume, checksum))
    return json.loads(blob.read_text())


def compile_bytecode(python: str | Path, folder: Path) -> None:
    """Compile a folder that tasks can only read. Its sources cannot change, so imports need not check them."""
    workers = min(len(os.sched_getaffinity(0)), MAX_COMPILERS)
    options = ["-qq", f"-j{workers}", "-x", "/tests?/", "--invalidation-mode=unchecked-hash"]
    # Like pip, pass over files that were written for another Python.
    subprocess.run([python, "-I", "-m", "compileall", *options, folder], stdin=subprocess.DEVNULL, capture_output=True)


def make_once(target: Path, fill: Callable[[Path], None]) -> None:
    """Fill a folder unless it exists. Later tasks and attempts find it as the first task left it."""
    if nfs.exists(target):
        return
    nfs.make_folders(target.parent)
    with nfs.locked(target.with_name(f".{target.name}.lock")):
        if nfs.exists(target):
            return
        # Unlike `replacing`, this leaves an unfinished folder for the next task to delete, so that a halt is quick.
        scraps = target.with_name(f".{target.name}.partial")
        nfs.refresh(scraps)
        # An NFS server takes the lock from a host that is cut off. Without its claim, that host publishes nothing.
        for earlier in scraps.glob("*.claim"):
            earlier.unlink(missing_ok=True)
        shutil.rmtree(scraps, ignore_errors=True)
        nfs.make_folders(scratch := scraps / os.urandom(4).hex())
        try:
            (claim := scratch.with_suffix(".claim")).touch()
            fill(scratch)
            nfs.flush_tree(scratch)
            try:
                claim.unlink()
            except FileNotFoundError:
                raise OSError(errno.ESTALE, "this host lost a lock on it") from None
            scratch.rename(target)
        except OSError:  # On a full volume, its user could neither see this folder nor delete it.
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        shutil.rmtree(scraps, ignore_errors=True)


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
    nfs.refresh(target)
    return target


def unpack_once(
    volume: Path,
    listing_checksum: str,
    target: Path,
    note: Note = lambda _: None,
    may_link: bool = False,
    is_element: bool = False,
    left_out: Collection[str] = (),
) -> None:
    def fill(folder: Path) -> None:
        listing = read_listing(volume, listing_checksum)
        placer = large_files.Placer(volume, listing["files"], may_link, is_element)
        for name, entry in listing["files"].items():
            if name in left_out and "sha256" in entry:
                continue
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
                placer.place(name, entry, path)
            else:
                path.mkdir(exist_ok=True)
        if placer.linked:
            with target.with_name(SHARED_LINKS).open("a") as record:
                record.writelines(f"{name}\0" for name in placer.linked)

    make_once(target, fill)
