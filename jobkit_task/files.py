"""Writes files to the job's checkpoint folder so that a crash or an older attempt cannot damage them."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path
from typing import Callable

from .nfs import VANISHED, flush, make_folders


def checkpoint_dir() -> Path:
    """Return the folder that every attempt of this job shares. Outside a job, that is ./checkpoints."""
    folder = Path(os.environ.get("JOBKIT_CHECKPOINT_DIR", "checkpoints"))
    make_folders(folder)
    return folder


def atomic_save(name: str | os.PathLike[str], write: Callable[[Path], object]) -> Path:
    """Have `write` fill a new file, then make it `name` in one step. A crash leaves the old file whole.

    A relative name is taken inside `checkpoint_dir()`.
    """
    target = Path(name) if os.path.isabs(name) else checkpoint_dir() / name
    make_folders(target.parent)
    scratch = scratch_beside(target)
    try:
        write(scratch)
        if scratch.is_dir():
            shutil.rmtree(scratch)
            raise IsADirectoryError(f"{name}: only a single file can be replaced in one step. Save an archive.")
        flush(scratch)
        renew_lease()
        scratch.replace(target)
    finally:
        if scratch.exists():
            scratch.unlink()
    flush(target.parent)
    return target


def scratch_beside(target: Path) -> Path:
    """Name an unfinished save as the supervisor expects. The ending stays, since libraries choose a format by it."""
    attempt = os.environ.get("JOBKIT_ATTEMPT", "0")
    return target.with_name(f".partial-attempt{attempt}-{uuid.uuid4().hex[:8]}-{target.name}")


def renew_lease() -> None:
    """Raise if a newer attempt has taken over. A frozen host that wakes runs on until its supervisor notices."""
    if "JOBKIT_LEASE" in os.environ:
        try:
            os.utime(os.environ["JOBKIT_LEASE"])
        except OSError as error:
            if error.errno not in VANISHED:
                raise
            raise RuntimeError("A newer attempt has taken over, so this one may no longer save.") from None
