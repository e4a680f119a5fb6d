"""Tells when nobody is using a shell: no terminal is typed in or written to, nothing computes, and no file is saved."""

import os
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

CHECK_SECONDS, SEARCH_SECONDS = 5, 0.5
# An editor's server uses less of a core than this while it waits.
BUSY_SHARE = 0.05
# These are the places of utime, stime, cutime and cstime among the fields that follow a process's name.
TIMES = slice(11, 15)


def _cpu_seconds() -> float:
    """Count every process of the container but the supervisor, and the children that each has collected."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            times = stat.read_bytes().rpartition(b")")[2].split()[TIMES]
            ticks += sum(map(int, times[2:] if stat.parent.name == str(os.getpid()) else times))
    return ticks / os.sysconf("SC_CLK_TCK")


def _terminal_times() -> dict[str, tuple[float, float]]:
    times = {}
    for terminal in Path("/dev/pts").glob("[0-9]*"):
        with suppress(OSError):
            times[terminal.name] = (found := terminal.stat()).st_atime, found.st_mtime
    return times


def _last_save(folder: Path | None) -> float:
    newest = 0.0
    for place, _, names in os.walk(folder) if folder else ():
        for name in names:
            with suppress(OSError):
                newest = max(newest, os.lstat(os.path.join(place, name)).st_mtime)
    return newest


class IdleWatch:
    def __init__(self, seconds: float, working_dir: Path | None) -> None:
        """With 0 seconds, the task is never idle."""
        self._seconds, self._working_dir = seconds, working_dir
        self._checked = self._active = time.monotonic()
        self._cpu, self._terminals = _cpu_seconds(), _terminal_times()
        self._search: Thread | None = None

    def is_idle(self) -> bool:
        if not self._seconds or (now := time.monotonic()) < self._checked + min(CHECK_SECONDS, self._seconds / 4):
            return False
        cpu, terminals = _cpu_seconds(), _terminal_times()
        if terminals != self._terminals or cpu - self._cpu > BUSY_SHARE * (now - self._checked):
            self._active = now
        self._checked, self._cpu, self._terminals = now, cpu, terminals
        if now - self._active < self._seconds:
            self._search = None
            return False
        # The folder may be large, so it is searched only now. It may hang too, and the supervisor must not.
        if not self._search:
            self._search = Thread(target=self._count_saves, daemon=True)
            self._search.start()
        self._search.join(SEARCH_SECONDS)
        if self._search.is_alive():
            return False
        self._search = None
        return now - self._active >= self._seconds

    def _count_saves(self) -> None:
        saved = _last_save(self._working_dir)
        if (since_save := time.time() - saved) >= 0:
            self._active = max(self._active, time.monotonic() - since_save)
