"""Decides that a job hangs. Every sign must stand still, in every task: a rank may wait long for one that works.

The agent watches processors, GPUs, disks and the network. This adds the output, the checkpoints and the stacks.
"""

import os
import re
import time

from jobkit.model.volume import LEASES
from jobkit_platform.common.portable import nfs

from . import volume
from .agent import Agent, Fields
from .lease import Lease
from .log import Log
from .settings import Settings

# Stacks and checkpoints must look the same this many times, over the whole of the job's `hang_after`.
LOOKS = 3
MOST_DUMPS = 3
# The ranks are among the oldest processes. The agent may have no time for all of their helpers.
COMPARED = 24
# jobkit_task makes such a file whole or not at all, and a new attempt goes on from it.
OWN_SAVE = re.compile(r"/autosave/.*/\d+-(step|finished)-\d+/rank-0\.pt$")
# A periodic save waits for a step's end, and takes time itself.
USUAL_SAVE_SECONDS, SAVE_MARGIN_SECONDS = 600, 120


class HangWatch:
    def __init__(self, settings: Settings, agent: Agent, lease: Lease, log: Log, save_seconds: float) -> None:
        self._settings, self._agent, self._lease, self._log = settings, agent, lease, log
        self._save_seconds = save_seconds
        self._began = self._still_since = self._looked_at = time.monotonic()
        self._printed = self._looks = self._dumps = 0
        self._sight: object = None
        self._processes: list[Fields] = []
        self._is_still = self._is_hung = self._is_saved = False

    def check(self, reading: Fields) -> None:
        now, window = time.monotonic(), self._settings.hang_seconds
        if not reading or self._log.printed > self._printed:
            self._printed = max(self._printed, self._log.printed)
            self._moved(now)
        elif reading["activeAt"] > self._still_since:
            self._moved(reading["activeAt"])
        elif reading["takenAt"] >= max(self._still_since, self._looked_at) + window / LOOKS:
            self._look()
        is_still = self._looks >= LOOKS and reading["takenAt"] >= self._still_since + window
        if is_still != self._is_still:
            notice = self._settings.folder / LEASES / self._notice(self._settings.restart, self._settings.task)
            notice.touch() if is_still else notice.unlink(missing_ok=True)
            self._is_still = is_still
        if is_still and self._all_are_still():
            self._declare(now - self._still_since)
        elif self._is_hung:
            self._is_hung = False
            self._agent.take_back_hung()

    def _moved(self, when: float) -> None:
        self._still_since, self._looks = when, 0

    def _look(self) -> None:
        # A launcher that polls is now and then caught at it, so a change has to show twice.
        for _ in range(2):
            answer, self._looked_at = self._agent.stacks(), time.monotonic()
            self._processes = answer.get("processes", [])
            sight = (
                [(it["pid"], it["threads"][:1]) for it in self._processes[:COMPARED]],
                volume.checkpoint_times(self._settings),
            )
            if not self._looks or sight == self._sight:
                break
        if not answer or answer["waitsForDisk"] or (self._looks and sight != self._sight):
            self._moved(self._looked_at)
        self._sight, self._looks = sight, self._looks + bool(answer)

    def _notice(self, restart: int, task: str) -> str:
        return f"still-{self._settings.attempt}-{restart}-{task}"

    def _all_are_still(self) -> bool:
        notices = set(os.listdir(self._settings.folder / LEASES))
        running = (it for it in self._lease.holders() if it.attempt == self._settings.attempt and it.state == "held")
        return all(self._notice(it.restart, it.task) in notices for it in running)

    def _declare(self, seconds: float) -> None:
        if not self._is_hung:
            self._is_hung, self._is_saved = True, self._work_is_saved()
            if self._dumps < MOST_DUMPS:
                self._dumps += 1
                self._log.note(_describe(seconds, self._processes))
        self._agent.say_hung(self._is_saved)

    def _work_is_saved(self) -> bool:
        """Say whether a restart loses no more than periodic saves allow. A script may never load its own saves."""
        times = volume.checkpoint_times(self._settings).items()
        saves = [(when, found[1]) for path, when in times if (found := OWN_SAVE.search(str(path)))]
        # What a script does after its training has finished is saved by nobody.
        if not saves or max(saves)[1] == "finished":
            return False
        # The lease is stamped by the same clock as the saves.
        saved_at = time.monotonic() - (nfs.fresh_stat(self._lease.file).st_mtime - max(saves)[0])
        return is_recent(max(saved_at, self._began), self._still_since, self._save_seconds)


def is_recent(saved_at: float, stopped_at: float, period: float) -> bool:
    """A save that was long overdue shows that the program had gone on to work which is not saved at all."""
    return stopped_at - saved_at <= (period or USUAL_SAVE_SECONDS) + SAVE_MARGIN_SECONDS


def _describe(seconds: float, processes: list[Fields]) -> str:
    lines = [f"the job seems to hang: nothing in any of its tasks has moved for {seconds:.0f} s."]
    alike: dict[tuple[str, ...], list[str]] = {}
    for process in processes:
        frames = process["threads"][0]["frames"] if process["threads"] else [process.get("error", "")]
        rank = "" if process["rank"] is None else f" (rank {process['rank']})"
        alike.setdefault(tuple(frames), []).append(f"{process['pid']}{rank}")
    for stack, whose in alike.items():
        lines += [f"Process {', '.join(whose)}, with the innermost call first:", *(f"  {frame}" for frame in stack)]
    return "\n".join(lines)
