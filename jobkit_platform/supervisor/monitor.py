"""Follows the agent's readings, in a thread, because the volume that they go to can hang."""

import threading
import time
from contextlib import suppress

from jobkit.model.volume import LOGS, STATS_SUFFIX
from jobkit_platform.common.portable.protocol import GPU_FAULT

from .agent import Agent, wait_for
from .hangs import HangWatch
from .history import History
from .lease import Lease
from .log import Log
from .setbacks import Setback
from .settings import Settings

POLL_SECONDS = 1
# A program dies of its card's fault before the agent has passed that on.
FAULT_SECONDS = 2


class Monitor:
    def __init__(self, settings: Settings, lease: Lease, log: Log) -> None:
        self._settings, self._lease, self._log = settings, lease, log
        self._agent = Agent(settings.agent_folder)
        self.history = History(settings.folder / LOGS / str(settings.attempt) / f"{settings.task}{STATS_SUFFIX}")
        self.is_stopping = False

    def start(self, environment: dict[str, str]) -> None:
        save_seconds = 0.0
        with suppress(ValueError):
            save_seconds = float(environment.get("JOBKIT_AUTOSAVE_SECONDS", 0))
        hangs = HangWatch(self._settings, self._agent, self._lease, self._log, save_seconds)
        threading.Thread(target=self._follow, args=[hangs], daemon=True).start()

    def _follow(self, hangs: HangWatch) -> None:
        latest = None
        while True:
            time.sleep(POLL_SECONDS)
            if (reading := self._agent.reading()) and reading["takenAt"] != latest:
                latest = reading["takenAt"]
                self.history.add(reading)
            if self._settings.hang_seconds and not self.is_stopping:
                with suppress(OSError):
                    hangs.check(reading)

    def gpu_fault(self, has_crashed: bool) -> Setback | None:
        """Return the fault of a GPU that explains why the task has ended."""
        seconds = FAULT_SECONDS if has_crashed and self._agent.reading().get("gpus") else 0
        fault = wait_for(lambda: self._agent.reading().get("fault"), seconds)
        return Setback(GPU_FAULT, fault) if fault else None
