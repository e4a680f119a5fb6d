"""Where uploads lie on a user's volume, and how to write there safely."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jobkit.model.volume import ARCHIVES, BLOBS, PARTIAL
from jobkit_platform.common.portable import nfs

FULL = (errno.ENOSPC, errno.EDQUOT)


def blob_path(volume: Path, checksum: str) -> Path:
    return volume / BLOBS / checksum[:2] / checksum


def unpacked_archive(volume: Path, checksum: str) -> Path:
    return volume / ARCHIVES / checksum[:32]


def scratch_beside(target: Path) -> Path:
    return target.with_name(PARTIAL + os.urandom(16).hex())


@contextmanager
def replacing(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file, a link or a folder. It becomes `target` only if the block succeeds."""
    if scratch is None:
        nfs.make_folders(target.parent)
        scratch = scratch_beside(target)
    try:
        yield scratch
        scratch.replace(target)
    except BaseException:
        remove(scratch)
        raise


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it exists. What a link leads to is spared."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
