"""The files through which the agent and one task speak. They are in the task's /dev and /dev/shm.

The agent is root, and the task may have put anything there. So no link is followed, and nothing large is read.
"""

import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jobkit.model import Json
from jobkit_platform.common.portable.protocol import ASK_FILE, FRESH_SECONDS, HANG_FILE

FOLDER = os.O_RDONLY | os.O_DIRECTORY
NOTE_BYTES = 256


@contextmanager
def _opened(name: str, flags: int, within: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, 0o444, dir_fd=within)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class Mailbox:
    def __init__(self, pid: int) -> None:
        # Unlike its number, this folder never comes to mean another process.
        self._process = os.open(f"/proc/{pid}", FOLDER)

    def close(self) -> None:
        os.close(self._process)

    @contextmanager
    def _dev(self) -> Iterator[int]:
        # Nothing of the task's is kept open, since that would keep its mounts busy.
        with _opened("root", FOLDER, self._process) as root, _opened("dev", FOLDER | os.O_NOFOLLOW, root) as dev:
            yield dev

    @contextmanager
    def _shm(self) -> Iterator[int]:
        with self._dev() as dev, _opened("shm", FOLDER | os.O_NOFOLLOW, dev) as shm:
            yield shm

    def deliver(self, name: str, content: Json) -> None:
        with suppress(OSError), self._dev() as dev:
            with suppress(FileNotFoundError):
                os.unlink(f"{name}.new", dir_fd=dev)
            with _opened(f"{name}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL, dev) as file:
                os.write(file, json.dumps(content).encode())
            os.rename(f"{name}.new", name, src_dir_fd=dev, dst_dir_fd=dev)

    def take_request(self) -> bool:
        with suppress(OSError), self._shm() as shm:
            os.unlink(ASK_FILE, dir_fd=shm)
            return True
        return False

    def hang(self) -> tuple[bool, bool]:
        """Return whether the task says that it hangs, and whether it says that its work is saved."""
        # Opening a device could have effects, so the file is looked at before it is read.
        with suppress(OSError), self._shm() as shm, _opened(HANG_FILE, os.O_PATH | os.O_NOFOLLOW, shm) as found:
            status = os.fstat(found)
            if stat.S_ISREG(status.st_mode) and abs(time.time() - status.st_mtime) < FRESH_SECONDS:
                with _opened(f"/proc/self/fd/{found}", os.O_RDONLY) as file:
                    return True, os.read(file, NOTE_BYTES) == b"saved"
        return False, False
