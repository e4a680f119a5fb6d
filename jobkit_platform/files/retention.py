"""Deletes from one user's volume what the retention rule no longer keeps."""

import json
import math
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import BLOBS, ENVIRONMENTS, JOB_FOLDER_PATTERN, JOBS, LEASES, LOGS, MEMOS, PARTIAL, TRASH
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import blob_path

# This file marks the folder of a job that no longer exists. Its time is when the job was first missed.
REMOVED = ".removed"
ENVIRONMENT_NAME = re.compile(r"\.?([0-9a-f]{64})(?:\.lock|\.partial)?")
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
            for what, doomed in (("files", folder), ("logs", folder / LOGS)):
                due = age > keep.get(what, math.inf) and doomed.is_dir() and not doomed.is_symlink()
                # It is moved now and deleted later, so that a job which is resumed never finds half of its folder.
                if due and time.monotonic() < outdated:
                    doomed.rename(trash / uuid.uuid4().hex)
                    deleted.append(str(doomed.relative_to(root)))
    if "uploads" in keep and (count := _sweep_uploads(root, keep["uploads"], code)):
        deleted.append(f"{count} uploaded files")
    if "uploads" in keep and (count := _sweep_environments(root, code, trash)):
        deleted.append(f"{count} environments")
    empty_trash(root)
    return deleted


def empty_trash(root: Path) -> None:
    for doomed in root.glob(f"{TRASH}/*"):
        shutil.rmtree(doomed, ignore_errors=True)


def remove_abandoned_uploads(root: Path) -> None:
    """Delete the unfinished uploads that a file service left when it was killed."""
    for path in root.glob(f"{BLOBS}/*/{PARTIAL}*"):
        with suppress(OSError):
            if _unused_for(path) > ABANDONED_UPLOAD_SECONDS:
                path.unlink()


def _job_folders(root: Path) -> Iterator[Path]:
    """Yield the folders of jobs. Links, and what the user has put beside those folders, are left out."""
    for folder in sorted(root.glob(f"{JOBS}/*")):
        is_ours = re.fullmatch(JOB_FOLDER_PATTERN, f"{JOBS}/{folder.name}")
        if is_ours and folder.resolve() == folder and (folder / LEASES).is_dir():
            yield folder


def _age(folder: Path, known: float | None) -> float:
    mark = folder / REMOVED
    if known is not None:
        mark.unlink(missing_ok=True)
        return known
    if not mark.exists():
        mark.touch()
    return _unused_for(mark)


def _unused_for(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _sweep_uploads(root: Path, seconds: float, code: list[str]) -> int:
    needed, count = set(code), 0
    for checksum in code:
        with suppress(FileNotFoundError):
            entries = json.loads(blob_path(root, checksum).read_text())["files"].values()
            needed |= {entry.get("sha256") or entry.get("archive") for entry in entries}
    for path in root.glob(f"{BLOBS}/*/*"):
        with suppress(OSError):
            if path.name not in needed and _unused_for(path) > seconds:
                path.unlink()
                count += 1
    for path in root.glob(f"{MEMOS}/*"):
        with suppress(OSError, ValueError):
            memo = json.loads(path.read_bytes())
            # The memo of a stored job's packages stays, so that the same requirements keep giving the same ones.
            if _unused_for(path) > seconds and memo.get("listing") not in code and not memo.get("lasting"):
                path.unlink()
    return count


def _sweep_environments(root: Path, code: list[str], trash: Path) -> int:
    """Delete each environment, finished or not, whose listing is gone. Return how many were deleted."""
    count = 0
    for path in root.glob(f"{ENVIRONMENTS}/*"):
        if (name := ENVIRONMENT_NAME.fullmatch(path.name)) and name[1] not in code:
            with suppress(OSError):
                if not blob_path(root, name[1]).exists():
                    path.rename(trash / uuid.uuid4().hex) if path.is_dir() else path.unlink()
                    count += path.name == name[1]
    return count
