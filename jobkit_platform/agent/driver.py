"""Keeps the latest that NVIDIA's driver has said, and never waits for it."""

import logging
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from jobkit.model.health import Card

log = logging.getLogger(__name__)
LIBRARY_FOLDERS = (
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/*",
    "usr/lib64",
    "run/nvidia/driver/usr/lib/x86_64-linux-gnu",
    "run/nvidia/driver/usr/lib64",
    "home/kubernetes/bin/nvidia/lib64",
)
RETRY_SECONDS = 10


class Answer(msgspec.Struct):
    """A card that is counted and not listed has failed to answer."""

    count: int = 0
    cards: list[Card] = []
    error: str = ""


def find_library(root: Path) -> Path | None:
    """Return the host's own NVML. Its links are passed over, since they lead into the agent's image."""
    found = (path for folder in LIBRARY_FOLDERS for path in root.glob(f"{folder}/libnvidia-ml.so.*.*"))
    files = sorted(path for path in found if not path.is_symlink() and path.suffix[1:].isdigit())
    with suppress(OSError):
        loaded = (root / "sys/module/nvidia/version").read_text().strip()
        files.sort(key=lambda path: path.name.endswith(loaded))
    return files[-1] if files else None


class State(NamedTuple):
    # This is the last answer that was no error, and how many have come.
    answer: Answer = Answer()
    answered_at: float = 0
    answers: int = 0
    error: str = ""
    # This is when the driver was asked what it has not answered, or 0.
    asked_at: float = 0


class Driver:
    def __init__(self, root: Path, seconds: float) -> None:
        self._root, self._seconds = root, seconds
        # It is replaced whole, as another thread reads it.
        self.state = State()

    def follow(self) -> None:
        while True:
            if library := find_library(self._root):
                self._follow(library)
            else:
                self.state = self.state._replace(error="its library is not on this host")
            time.sleep(min(RETRY_SECONDS, 2 * self._seconds))

    def _follow(self, library: Path) -> None:
        command = [sys.executable, "-m", "jobkit_platform.agent.nvml", str(library), str(self._seconds)]
        self.state = self.state._replace(asked_at=time.monotonic())
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as reader:
            for line in reader.stdout or ():
                with suppress(msgspec.DecodeError):  # The library prints some complaints by itself.
                    self._take(msgspec.json.decode(line, type=Answer))
        error = self.state.error or f"its reader ended with code {reader.returncode}"
        self.state = self.state._replace(asked_at=0, error=error)

    def _take(self, answer: Answer) -> None:
        if not answer.error:
            self.state = State(answer, now := time.monotonic(), self.state.answers + 1, "", now + self._seconds)
        elif answer.error != self.state.error:
            log.warning("NVIDIA's driver cannot be used: %s", answer.error)
            self.state = self.state._replace(error=answer.error)
