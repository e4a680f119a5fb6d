"""Remembers the checksums of a project's larger files, so that an unchanged one is not read at every submit."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from jobkit import __version__

MIN_BYTES = 16 << 10
# Some file systems keep times only this finely, so a newer file could change again without showing it.
SETTLED_NS = 2_000_000_000


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jobkit")


class KnownFiles:
    """As for git, a file is unchanged while its size, times and inode are. No program can set the second time back."""

    def __init__(self, folder: Path | None) -> None:
        # On Windows, the second time is when the file was made.
        name = hashlib.sha256(os.fsencode(folder)).hexdigest() if folder and os.name == "posix" else None
        # A later release may know more kinds of secret, so it reads every file again.
        self._file = cache_folder() / f"checksums-{__version__}" / name if name else None
        self._known: dict[str, str] = {}
        self._seen: dict[str, str] = {}
        self._began = time.time_ns()
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(self._file.read_bytes())) if self._file else {}

    def _key(self, name: str, found: os.stat_result) -> str:
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {name}"

    def checksum(self, name: str, found: os.stat_result) -> str | None:
        """Return the checksum, if this very file has been read before and held no secret."""
        return self._known.get(self._key(name, found))

    def add(self, name: str, found: os.stat_result, checksum: str) -> None:
        if found.st_size >= MIN_BYTES and max(found.st_mtime_ns, found.st_ctime_ns) < self._began - SETTLED_NS:
            self._seen[self._key(name, found)] = checksum

    def save(self) -> None:
        """A file that is cut short is no JSON, and so counts as empty."""
        if self._file and self._seen != self._known:
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(json.dumps(self._seen))
