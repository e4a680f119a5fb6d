"""What the kernel says of the task's memory, and who dies first when the host has none left."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import processes

CGROUP = Path("/sys/fs/cgroup")
FIRST_VICTIM = 1000
# The ranks that are left wait up to half an hour for a dead one, before they fail too.
AFTERMATH_SECONDS = 1900


def _counters(*names: str) -> dict[str, int]:
    """Read the first of these files that exists. cgroup v2 and v1 name them differently."""
    for name in names:
        with suppress(OSError):
            return {key: int(value) for key, value in map(str.split, (CGROUP / name).read_text().splitlines())}
    return {}


def kills() -> int:
    """Return how many of the container's processes the kernel has killed for want of memory."""
    return _counters("memory.events", "memory/memory.oom_control").get("oom_kill", 0)


def _used() -> int:
    """Return the bytes in use, without the cache of files, which the kernel can take back."""
    counters = _counters("memory.stat", "memory/memory.stat")
    return sum(counters.get(name, 0) for name in ("anon", "rss", "shmem"))


class KillWatch:
    """Notices each process that the kernel kills for want of memory. The rest of the program may live on."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note, self._kills, self._last_kill = note, kills(), -math.inf

    def check(self) -> None:
        before, self._kills = self._kills, kills()
        if self._kills > before:
            self._last_kill = time.monotonic()
            self._note(f"the task ran out of memory, and the kernel killed {self._kills - before} of its processes")

    @property
    def has_seen_any(self) -> bool:
        return self._last_kill > -math.inf

    @property
    def explains_failure(self) -> bool:
        return time.monotonic() - self._last_kill < AFTERMATH_SECONDS


class OveruseWatch:
    """Makes a task with no memory limit the kernel's first victim while it uses more than was reserved for it.

    The kernel compares single processes, so it would otherwise kill a large neighbour before many small workers.
    """

    def __init__(self, reserved: int | None) -> None:
        self._reserved, self._is_over = reserved, False
        self._usual = Path("/proc/self/oom_score_adj").read_text()

    def check(self) -> None:
        if self._reserved is None:
            return
        was_over, self._is_over = self._is_over, _used() > self._reserved
        if self._is_over != was_over:
            for process in processes.own_tree().descendants():
                with suppress(OSError):
                    score = str(FIRST_VICTIM) if self._is_over else self._usual
                    Path(f"/proc/{process.pid}/oom_score_adj").write_text(score)
