"""Gives a job its project's files without copying the large ones, and without a way to change another job's.

A file system that can clone a file does that, and the job has an ordinary file. Elsewhere, the job gets a link to one
copy that tasks can only read. jobkit_task.shared_files replaces such a link when Python is about to write to it.
"""

import errno
import fcntl
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit.model.volume import SHARED_FILES
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.protocol import WRITABLE_VOLUME
from jobkit_platform.common.portable.storage import blob_path, replacing

FICLONE = 0x40049409
LARGE_BYTES = 64 << 10
# A project is copied if its large files come to less than this. An array has many copies, so its bound is lower.
WORTH_SHARING_BYTES, WORTH_SHARING_IN_AN_ARRAY_BYTES = 256 << 20, 16 << 20
# Programs find their neighbours by their real place, and a shell may write a log again.
ALWAYS_COPIED = re.compile(r".*\.(py|ipynb|sh|so[.\d]*|log|out|err)")
VARIABLE = "JOBKIT_SHARED_FILES"


class Placer:
    def __init__(self, volume: Path, files: dict[str, Any], may_link: bool, is_element: bool) -> None:
        self._volume, self._can_clone = volume, True
        candidates = {
            name: size
            for name, entry in files.items()
            if may_link and "sha256" in entry and not entry.get("executable") and not ALWAYS_COPIED.fullmatch(name)
            if (size := blob_path(volume, entry["sha256"]).stat().st_size) >= LARGE_BYTES
        }
        least = WORTH_SHARING_IN_AN_ARRAY_BYTES if is_element else WORTH_SHARING_BYTES
        self._large = set(candidates) if sum(candidates.values()) >= least else set()
        # A clone takes no room, but counts against a quota. A sweep of a thousand would use up any.
        self._prefers_links = is_element
        self.linked: list[str] = []

    def place(self, name: str, entry: dict[str, Any], path: Path) -> None:
        blob, is_large = blob_path(self._volume, entry["sha256"]), name in self._large
        if (is_large and self._prefers_links) or not self._clone(blob, path):
            if is_large:
                path.unlink(missing_ok=True)
                path.symlink_to(self._shared(entry["sha256"], path.name))
                self.linked.append(name)
                return
            shutil.copyfile(blob, path)
        path.chmod(0o777 if entry.get("executable") else 0o666)

    def _clone(self, blob: Path, path: Path) -> bool:
        if self._can_clone:
            with blob.open("rb") as source, path.open("wb") as target:
                try:
                    fcntl.ioctl(target, FICLONE, source.fileno())
                except OSError:  # The copy that follows reports whatever is really amiss.
                    self._can_clone = False
        return self._can_clone

    def _shared(self, checksum: str, name: str) -> Path:
        """Return a second name for the blob, which keeps the file's own name and lies where tasks cannot write."""
        place = Path(SHARED_FILES, checksum, name)
        if not (self._volume / place).exists():
            writable = WRITABLE_VOLUME if WRITABLE_VOLUME.is_dir() else self._volume
            nfs.make_folders((writable / place).parent)
            try:
                with suppress(FileExistsError):
                    os.link(blob_path(writable, checksum), writable / place)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP):
                    raise
                with replacing(writable / place) as scratch:
                    shutil.copyfile(blob_path(writable, checksum), scratch)
                    nfs.flush(scratch)
            nfs.refresh(self._volume / place)
        return self._volume / place
