"""Decides whether a volume is to blame for a task's failure. The job then waits, at no cost in retries."""

import errno
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobkit_platform.common.portable import room
from jobkit_platform.common.portable.protocol import OVER_QUOTA, VOLUME_AWAY
from jobkit_platform.common.portable.storage import FULL

from . import volume
from .causes import RECENT_LINES
from .gauges import GONE, Gauge, answer_probes
from .settings import Settings

QUOTA = r"Disk quota exceeded|Quota exceeded \(os error|Errno 122"
# The last three are how torch.save and NumPy report a write that came up short.
NO_ROOM = re.compile(
    rf"No space left on device|{QUOTA}|PytorchStreamWriter failed writing"
    r"|inline_container\.cc.*unexpected pos|OSError: \d+ requested and \d+ written"
)
LOCAL_FOLDERS = (Path("/tmp"), Path("/dev/shm"))
ELSEWHERE = re.compile(r"""[\s'"<]/(dev/|tmp/|torch_)|shared memory""")
# jobkit_task trains on after a save has failed, and says this if the next one fails too.
UNSAVED = re.compile(r"jobkit: could not save again .*")


class Setback(NamedTuple):
    reason: str
    message: str


class Volumes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._own = Gauge(settings.folder, settings.volume, settings.lease_seconds)
        self._shared = [Gauge(path, path, settings.lease_seconds, name) for path, name in settings.shared.items()]
        self._last_unsaved = ""
        if settings.probe_port:
            answer_probes(self._own, settings.address, settings.probe_port)

    def outage(self) -> Setback | None:
        """Return a setback if the user's volume does not answer, or has only just come back."""
        if not self._own.was_away:
            return None
        return Setback(VOLUME_AWAY, "the shared volume had stopped answering")

    def behind_error(self, error: OSError) -> Setback | None:
        """Return the setback behind an error of the supervisor's own."""
        if error.errno in FULL:
            return self._shortage(self._holding(str(error.filename)) or self._own, error.errno == errno.EDQUOT)
        return Setback(VOLUME_AWAY, f"the shared volume fails: {error.strerror}") if error.errno in GONE else None

    def behind_failure(self, tail: str) -> Setback | None:
        """Return the setback behind the program's failure. A slow volume has one lease to answer."""
        lease = self._settings.lease_seconds
        found: list[Setback | None] = [Setback(VOLUME_AWAY, f"the shared volume has not answered for {lease:g} s")]

        def probe() -> None:
            try:
                volume.try_writing(self._settings)
                found.append(self._behind_complaint(tail.splitlines()[-RECENT_LINES:]) or self.outage())
            except OSError as error:
                found.append(self.behind_error(error))

        if outage := self.outage():
            return outage
        volume.best_effort(probe, lease)
        return found[-1]

    def behind_failed_saves(self, tail: str) -> Setback | None:
        """Return a setback if the program runs on, but cannot save for want of room."""
        found: list[Setback | None] = [None]
        if (lines := UNSAVED.findall(tail)[-1:]) and lines[0] != self._last_unsaved:
            self._last_unsaved = lines[0]
            volume.best_effort(lambda: found.append(self._behind_complaint(lines)), volume.BRIEF_SECONDS)
        return found[-1]

    def _holding(self, text: str) -> Gauge | None:
        """Return the volume that a message names a file on."""
        return next((gauge for gauge in (*self._shared, self._own) if f"{gauge.top}/" in text), None)

    def _behind_complaint(self, lines: list[str]) -> Setback | None:
        """Find the volume that had no room. The write that did not fit has often been cleaned away since."""
        if not (complaint := "\n".join(filter(NO_ROOM.search, lines))):
            return None
        named, is_quota = self._holding(complaint), bool(re.search(QUOTA, complaint))
        if not named and ELSEWHERE.search(complaint):
            return None
        gauges = [named] if named else [self._own, *(gauge for gauge in self._shared if not gauge.is_away)]
        for gauge in gauges:
            with suppress(OSError):
                gauge.measure()
        tightest = min(gauges, key=lambda gauge: (not gauge.was_low, gauge.free))
        # With no better sign, the write went where there is the least room. The same disk must not count as less.
        has_least = all(tightest.free < 0.9 * room.measure(folder).free for folder in LOCAL_FOLDERS)
        return self._shortage(tightest, is_quota) if named or is_quota or tightest.was_low or has_least else None

    def _shortage(self, gauge: Gauge, is_quota: bool) -> Setback:
        try:
            shortage = room.explain(gauge.folder, gauge.top, is_quota, gauge.shared_name)
        except OSError as error:
            return Setback(VOLUME_AWAY, f"the shared volume fails: {error.strerror}")
        return Setback(OVER_QUOTA if shortage.is_quota else VOLUME_AWAY, shortage.message)
