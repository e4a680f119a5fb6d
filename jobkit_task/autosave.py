"""Decides, together with the other ranks, when a training call saves and when it stops."""

from __future__ import annotations

import os
import signal
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Callable

from .calls import claim_folder
from .halt import HeldSignal
from .nfs import refresh
from .ranks import Ranks
from .saves import SaveFailed, saves_in, write_save

SECONDS_BETWEEN_VOTES = 0.25
MOST_STEPS_BETWEEN_VOTES = 64


def interval_seconds() -> float:
    """Return the time between periodic saves, or 0 if autosave is off."""
    return float(os.environ.get("JOBKIT_AUTOSAVE_SECONDS") or 0)


class _Pace:
    """Spaces the votes so that quick steps do not each pay for one. All ranks compute the same spacing."""

    def __init__(self) -> None:
        self.steps_left = self._stride = 1
        self.last_vote = time.monotonic()

    def voted(self, seconds: float) -> None:
        fitting = int(self._stride * SECONDS_BETWEEN_VOTES / max(seconds, 1e-6))
        self.steps_left = self._stride = max(1, min(fitting, 2 * self._stride, MOST_STEPS_BETWEEN_VOTES))
        self.last_vote = time.monotonic()


class Autosave:
    """The saving of one training call. Every rank must call the same methods in the same order."""

    # This is true from a call's first step until its end.
    in_use = False

    def __init__(self, ranks: Ranks, model: object, settings: dict[str, object]) -> None:
        self.ranks = ranks
        self._folder = ranks.from_first(lambda: claim_folder(model, settings, ranks.size))
        saves = ranks.from_first(lambda: saves_in(self._folder))
        self.newest = saves[-1] if saves else None
        refresh(self.newest.folder if self.newest else self._folder)
        self._last_save_failed = False
        self.halting = False
        self.started = False
        self._interval = interval_seconds() or float("inf")
        self._last_save = time.monotonic()
        self._paces: dict[str, _Pace] = defaultdict(_Pace)
        self._signal = HeldSignal()
        if callable(signal.getsignal(signal.SIGTERM)):
            self._signal.hold()

    def start(self) -> None:
        """Wait for all ranks, then hold SIGTERM. Before their first step they have nothing to lose by dying."""
        self.ranks.wait_for_all()
        self._signal.hold()
        self.started, self._last_save = True, time.monotonic()
        Autosave.in_use = True

    def save_is_due(self, phase: str = "training") -> bool:
        """Call this after each step. `halting` then says whether a halt is the reason."""
        self._signal.hold()
        pace = self._paces[phase]
        pace.steps_left -= 1
        if pace.steps_left and self.ranks.size > 1:
            return False
        now = time.monotonic()
        heard, since_save, since_vote = self.ranks.highest(
            self._signal.heard, now - self._last_save, now - pace.last_vote
        )
        pace.voted(since_vote)
        self.halting = bool(heard)
        return self.halting or since_save >= self._interval

    def halt_is_due(self) -> bool:
        """Call this after each batch of an evaluation, which may last longer than a halt's grace time."""
        return self.save_is_due("evaluation") and self.halting

    def save(self, step: int, write: Callable[[Path], dict[str, Any]], finished: bool = False) -> Path | None:
        """Save, and return the folder. A failure gives None, because training can go on without a save."""
        folder = None
        try:
            folder = write_save(self._folder, self.ranks, step, finished, write)
        except SaveFailed as failure:
            # If a volume is full, the supervisor makes the job wait when it reads "again".
            again = " again" if self._last_save_failed and not finished else ""
            self.ranks.say(f"could not save{again} at step {step}: {failure}")
        self._last_save_failed = not folder
        if finished:
            self.halting = bool(self.ranks.highest(self._signal.heard)[0])
        if folder and self.halting:
            self.ranks.say(f"halted and saved at step {step}.")
        elif folder and not finished:
            self.ranks.say(f"periodic save at step {step}.")
        self._last_save = time.monotonic()
        return folder

    def announce_resume(self, exact: bool = True) -> None:
        assert self.newest
        step, earlier_size = self.newest.step, self.newest.world_size
        if earlier_size != self.ranks.size:
            change = f"The number of ranks went from {earlier_size} to {self.ranks.size}"
            self.ranks.say(f"resuming from step {step}. {change}, so the data order cannot be exact.")
        elif not exact:
            self.ranks.say(f"resuming from step {step}. The batches have changed, so the data order cannot be exact.")
        else:
            self.ranks.say(f"resuming from step {step}.")

    def announce_result(self) -> None:
        assert self.newest
        self.ranks.say(f"this training had already finished at step {self.newest.step}; its result is restored.")

    def prepare_to_exit(self) -> None:
        """Wait until all ranks have saved, because a launcher kills the other ranks when one exits."""
        self.ranks.wait_for_all()
        self._signal.run_script_handler()

    def close(self) -> None:
        Autosave.in_use = False
        self._signal.release()
