"""Tells the checkpoints that can be trusted from those that a crash or a kill may have cut short."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import volume
from .settings import Settings

# A program may end in any of these ways because it was asked to. Below 0 is a death by that signal.
ORDERLY_ENDINGS = (0, -signal.SIGTERM, -signal.SIGINT, 128 + signal.SIGTERM, 128 + signal.SIGINT)
# Programs keep these open all the time, and a reader copes with their end being cut.
JOURNALS = (".log", ".txt", ".csv", ".jsonl", ".out", ".lock", ".wandb")
MAX_NAMES, MAX_NAME_LENGTH = 3, 200


def crash(endings: Iterable[int]) -> str | None:
    """Return what went wrong as the training processes stopped, or None if they stopped in good order."""
    for ending in (ending for ending in endings if ending not in ORDERLY_ENDINGS):
        return f"exited with code {ending}" if ending > 0 else f"died of signal {-ending}"
    return None


def describe(settings: Settings, before: dict[Path, float] | None = None, cut: Iterable[Path] = ()) -> dict[str, Any]:
    """Return the report's fields on checkpoints. Files in `cut` are in doubt, as are those changed since `before`."""
    times = volume.checkpoint_times(settings)
    changed = {path for path in times if before is not None and times[path] != before.get(path)}
    changed = set(filter(_was_last_written, changed))
    # jobkit_task gives these their names only once they are whole.
    ours = settings.checkpoint_dirs[0] / "autosave"
    doubtful = {path for path in changed | (set(cut) & times.keys()) if not path.is_relative_to(ours)}
    journals = {path for path in times if path.name.endswith(JOURNALS) or "tfevents" in path.name}
    doubtful -= journals
    found: dict[str, Any] = {}
    if doubtful:
        found["unfinished"] = ", ".join(_name(settings, path) for path in sorted(doubtful)[:MAX_NAMES])
        found["unfinished"] += f" and {len(doubtful) - MAX_NAMES} more" * (len(doubtful) > MAX_NAMES)
    if whole := times.keys() - (doubtful and doubtful | journals):
        newest = max(whole, key=times.__getitem__)
        found |= {"checkpointTime": times[newest], "checkpoint": _name(settings, newest)}
    return found


def _was_last_written(path: Path) -> bool:
    """Return whether a write was the file's last change. A file that was renamed into place after that is whole."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ctime_ns <= status.st_mtime_ns
    return False


def _name(settings: Settings, path: Path) -> str:
    return str(path).removeprefix(f"{settings.folder}/")[:MAX_NAME_LENGTH]
