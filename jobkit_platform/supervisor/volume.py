"""A task's dealings with the shared volume, which may be full, gone, or hang."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jobkit.model.volume import PARTIAL
from jobkit_platform.common.portable.storage import FULL, remove

from .settings import Settings

PATIENCE_SECONDS, BRIEF_SECONDS = 5, 1
MAX_CHECKPOINT_FILES = 2000
NEARLY_FULL = 0.02
# jobkit_task gives such a name to a file or a folder that it is still writing.
UNFINISHED_SAVE = re.compile(rf"{re.escape(PARTIAL)}attempt(\d+)-")
# Neither jobkit_task's unfinished files nor its notes beside its saves count as checkpoints.
UNLISTED = re.compile(rf"/{re.escape(PARTIAL)}|/autosave/.*/\.")
GONE = (errno.ESTALE, errno.EIO, errno.ENOTCONN)


def best_effort(action: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    """Run an action on the volume. Ignore its failure, and stop waiting for it if the volume hangs."""

    def act() -> None:
        with suppress(OSError):
            action()

    thread = threading.Thread(target=act, daemon=True)
    thread.start()
    thread.join(seconds)


def try_writing(settings: Settings) -> None:
    probe = settings.folder / f".probe-{settings.task}"
    try:
        probe.write_bytes(bytes(4096))
    finally:
        probe.unlink(missing_ok=True)


def trouble_in(error: OSError) -> str | None:
    if error.errno in FULL:
        return "the shared volume is full; delete some files"
    return f"the shared volume fails: {error.strerror}" if error.errno in GONE else None


def trouble(settings: Settings, last_lines: str) -> str | None:
    """Return what is wrong with the volume after a task has failed. A slow volume has one lease to answer."""
    found: list[str | None] = [f"the shared volume has not answered for {settings.lease_seconds:g} s"]

    def probe() -> None:
        try:
            try_writing(settings)
            # A save that did not fit has since been taken away again.
            room = os.statvfs(settings.folder)
            complaint = "No space left on device" in last_lines and room.f_bavail < room.f_blocks * NEARLY_FULL
            found.append(trouble_in(OSError(errno.ENOSPC, "")) if complaint else None)
        except OSError as error:
            found.append(trouble_in(error))

    best_effort(probe, settings.lease_seconds)
    return found[-1]


def _checkpoint_paths(settings: Settings) -> Iterator[Path]:
    for folder in settings.checkpoint_dirs:
        yield from islice(folder.rglob("*"), MAX_CHECKPOINT_FILES)


def checkpoint_times(settings: Settings) -> dict[Path, float]:
    times = {}
    for path in _checkpoint_paths(settings):
        with suppress(FileNotFoundError):
            if path.is_file() and not path.is_symlink() and not UNLISTED.search(str(path)):
                times[path] = path.stat().st_mtime
    return times


def remove_unfinished_saves(settings: Settings) -> None:
    """Delete earlier attempts' unfinished saves, so that one which wakes up cannot replace a checkpoint.

    Only the job's own folder is cleared, because other jobs may share its other checkpoint folders.
    """
    for path in list(_checkpoint_paths(settings)):
        save = UNFINISHED_SAVE.match(path.name)
        if save and int(save[1]) < settings.attempt and path.is_relative_to(settings.folder):
            with suppress(OSError):
                remove(path)
