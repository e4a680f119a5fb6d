"""A task's dealings with the shared volume, which may be full, gone, or hang."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jobkit.model.volume import OUTPUT, PARTIAL
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import remove

from .settings import Settings

PATIENCE_SECONDS, BRIEF_SECONDS = 5, 1
MAX_CHECKPOINT_FILES = 2000
# jobkit_task gives such a name to a file or a folder that it is still writing.
UNFINISHED_SAVE = re.compile(rf"{re.escape(PARTIAL)}attempt(\d+)-")
# jobkit_task's unfinished files, its notes beside its saves, and deleted files are not checkpoints.
UNLISTED = re.compile(rf"/{re.escape(PARTIAL)}|/autosave/.*/\.|/{nfs.SILLY_NAME.pattern}$")


def best_effort(action: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    """Run an action on the volume. Ignore its failure, and stop waiting for it if the volume hangs."""

    def act() -> None:
        with suppress(OSError):
            action()

    thread = threading.Thread(target=act, daemon=True)
    thread.start()
    thread.join(seconds)


def make_job_folders(settings: Settings) -> None:
    for folder in (*settings.checkpoint_dirs, settings.output):
        nfs.make_folders(folder)
    if settings.output != (usual := settings.folder / OUTPUT):
        with suppress(FileExistsError):
            usual.symlink_to(os.path.relpath(settings.output, settings.folder))


def try_writing(settings: Settings) -> None:
    probe = settings.folder / f".probe-{settings.task}"
    try:
        probe.write_bytes(bytes(4096))
        nfs.flush(probe)
    finally:
        probe.unlink(missing_ok=True)


def _checkpoint_paths(settings: Settings) -> Iterator[Path]:
    for folder in settings.checkpoint_dirs:
        # Unlike rglob, os.walk passes over a folder that another host has just deleted.
        paths = (Path(place, name) for place, folders, files in os.walk(folder) for name in (*folders, *files))
        yield from islice(paths, MAX_CHECKPOINT_FILES)


def checkpoint_times(settings: Settings) -> dict[Path, float]:
    times = {}
    for path in _checkpoint_paths(settings):
        with nfs.unless_vanished():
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
