"""Deletes from one user's volume what the retention rule no longer keeps."""

import math
import re
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import BLOBS, ELEMENTS, JOB_FOLDER_PATTERN, JOBS, LEASES, LOGS, MEMOS, PARTIAL, TRASH
from jobkit_platform.common.portable import nfs
from jobkit_platform.files import uploads
from jobkit_platform.files.links import resolved

# This file marks the folder of a job that no longer exists. Its time is when the job was first missed.
REMOVED = ".removed"
ABANDONED_UPLOAD_SECONDS = 86400
# After this long, what the scheduler said of the jobs may no longer be true.
ORDER_SECONDS = 20


def sweep(root: Path, keep: dict[str, float], ages: dict[str, float], code: list[str]) -> list[str]:
    """Delete what is too old, and return a description of each thing that was deleted.

    `keep` gives the seconds for which to keep logs, files and uploads. For the jobs that exist, `ages` gives each
    folder's age, and `code` has the checksums of their listings of code, packages and weights.
    """
    deleted, outdated = [], time.monotonic() + ORDER_SECONDS
    trash = root / TRASH
    nfs.make_folders(trash)
    for folder in _job_folders(root):
        with suppress(OSError):
            age = _age(folder, ages.get(f"{JOBS}/{folder.name}"))
            logs = (folder / LOGS, *folder.glob(f"{ELEMENTS}/*/{LOGS}")) if age > keep.get("logs", math.inf) else ()
            for what, doomed in (("files", folder), *(("logs", each) for each in logs)):
                due = age > keep.get(what, math.inf) and doomed.is_dir() and resolved(doomed) == doomed
                # It is moved now and deleted later, so that a job which is resumed never finds half of its folder.
                if due and time.monotonic() < outdated:
                    doomed.rename(trash / uuid.uuid4().hex)
                    deleted.append(str(doomed.relative_to(root)))
    counts: Counter[str] = Counter()
    for kind, path in uploads.unneeded(root, keep["uploads"], code) if "uploads" in keep else ():
        counts[kind] += not path.name.startswith(".") and path.parent != root / MEMOS
        discard(root, path)
    deleted += [f"{count} {kind}" for kind, count in counts.items() if count]
    empty_trash(root)
    return deleted


def discard(root: Path, path: Path) -> None:
    """A folder goes to the trash, so that no task finds half of it."""
    with suppress(OSError):
        path.rename(root / TRASH / uuid.uuid4().hex) if path.is_dir() else path.unlink()


def empty_trash(root: Path) -> None:
    for doomed in root.glob(f"{TRASH}/*"):
        shutil.rmtree(doomed, ignore_errors=True)


def remove_abandoned_uploads(root: Path) -> None:
    """Delete the unfinished uploads that a file service left when it was killed."""
    for path in root.glob(f"{BLOBS}/*/{PARTIAL}*"):
        with suppress(OSError):
            if uploads.unused_for(path) > ABANDONED_UPLOAD_SECONDS:
                path.unlink()


def _job_folders(root: Path) -> Iterator[Path]:
    """Yield the folders of jobs. Links, and what the user has put beside those folders, are left out."""
    for folder in sorted(root.glob(f"{JOBS}/*")):
        is_ours = re.fullmatch(JOB_FOLDER_PATTERN, f"{JOBS}/{folder.name}")
        if is_ours and resolved(folder) == folder and any((folder / it).is_dir() for it in (LEASES, ELEMENTS)):
            yield folder


def _age(folder: Path, known: float | None) -> float:
    mark = folder / REMOVED
    if known is not None:
        mark.unlink(missing_ok=True)
        return known
    if not mark.exists():
        mark.touch()
    return uploads.unused_for(mark)
