"""Hears from the node's agent, which has the rights to read cgroups, GPUs and other processes' stacks."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit_platform.common.portable.protocol import ASK_FILE, FRESH_SECONDS, HANG_FILE, READING_FILE, STACKS_FILE

Fields = dict[str, Any]
POLL_SECONDS, READING_SECONDS, STACKS_SECONDS = 0.1, 8, 25


class Agent:
    """Its times are those of the host's monotonic clock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _read(self, name: str, since: float) -> Fields:
        with suppress(OSError, ValueError):
            found: Fields = json.loads((self._folder / name).read_bytes())
            return found if found["takenAt"] >= since else {}
        return {}

    def reading(self) -> Fields:
        """Return the latest, or nothing if no agent is at work."""
        return self._read(READING_FILE, time.monotonic() - FRESH_SECONDS)

    def stacks(self) -> Fields:
        asked = time.monotonic()
        with suppress(OSError):
            (self._folder / "shm" / ASK_FILE).touch()
            return dict(wait_for(lambda: self._read(STACKS_FILE, asked), STACKS_SECONDS))
        return {}

    def say_hung(self, is_saved: bool) -> None:
        """The agent believes this only while it is repeated."""
        scratch = self._folder / "shm" / f"{HANG_FILE}.new"
        scratch.write_text("saved" if is_saved else "unsaved")
        scratch.replace(scratch.with_name(HANG_FILE))

    def take_back_hung(self) -> None:
        (self._folder / "shm" / HANG_FILE).unlink(missing_ok=True)

    def answer(self, question: str) -> int:
        """Print the `reading` or the `stacks`, for `jobkit stats` and `jobkit stacks`."""
        reading = wait_for(self.reading, READING_SECONDS)
        print(json.dumps(self.stacks() if reading and question == "stacks" else reading))
        return 0


def wait_for(find: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return found
