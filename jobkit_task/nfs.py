"""Locks, lookups and new folders that are right when several hosts share the volume over NFS.

Tasks can import only this package, and the supervisor cannot import it. So jobkit_platform has a link to this file.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A client gives such a name to a deleted file that one of its processes still has open.
SILLY_NAME = re.compile(r"\.nfs[0-9a-f]{16,}")
# A file that another host has deleted or replaced gives either of these.
VANISHED = (errno.ENOENT, errno.ESTALE)
# A disk commits the files that wait at the same time together.
FLUSHING_THREADS = 16

_thread_locks: dict[str, threading.Lock] = {}


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Exclude every other thread, process and host. Nothing else may open the lock's file.

    Only a POSIX lock holds between an NFS server's own processes and its clients. Such a lock belongs to the whole
    process, and ends when any thread closes the file, so threads take turns before they open it.
    """
    with _thread_locks.setdefault(os.path.realpath(lock), threading.Lock()), lock.open("a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


def refresh(path: Path) -> None:
    """Make this host see the names that other hosts have made on the way to `path`, and in it.

    A client remembers for up to a minute that a name is missing, unless the name's folder is opened.
    """
    for folder in (*reversed(path.absolute().parents), path):
        with suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def exists(path: Path) -> bool:
    refresh(path)
    return path.exists()


def make_folders(path: Path) -> None:
    """Make a folder and those above it. Another host may make any of them first, before this one can see that."""
    for _ in path.parts:
        try:
            return path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, FileNotFoundError):
            refresh(path)
    return path.mkdir(parents=True, exist_ok=True)


def fresh_stat(file: Path) -> os.stat_result:
    """Return a file's present size and times. NFS answers a stat from its cache, but an open from the server."""
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:
        return file.stat()
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def unless_vanished() -> Iterator[None]:
    """Leave the block quietly if a file that it uses has been deleted, on whichever host."""
    try:
        yield
    except OSError as error:
        if error.errno not in VANISHED:
            raise


def flush(path: Path) -> None:
    """Put a file or a folder on the disk. NFS may tell only now that there was no room for it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_tree(top: Path) -> None:
    """Flush all that a folder holds. On the NFS server itself, a power cut would otherwise leave its files empty."""
    paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in (".", *names)]
    errors: list[OSError] = []

    def work(share: list[Path]) -> None:
        try:
            for path in share:
                with unless_vanished():
                    if stat.S_IFMT(path.lstat().st_mode) in (stat.S_IFREG, stat.S_IFDIR):
                        flush(path)
        except OSError as error:
            errors.append(error)

    count = min(FLUSHING_THREADS, len(paths))
    threads = [threading.Thread(target=work, args=[paths[first::count]], daemon=True) for first in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
