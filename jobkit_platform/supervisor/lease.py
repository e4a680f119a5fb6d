"""Fences off older attempts through files on the shared volume, which works without the API server.

A dead host and a cut-off one look the same to the scheduler. So each task renews a lease and dies when it is
superseded or cannot renew, and the successor of a lost task waits until that task's lease has run out.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobkit.model.volume import KILL_NOTICE, LEASES
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.protocol import VOLUME_AWAY

from .settings import Settings

RENEWALS_PER_LEASE = 12
# A successor waits for this many leases, so that the holder has time to die.
MARGIN = 1.25


class Holder(NamedTuple):
    """A task with a lease. The file's name holds every field, so one listing, which NFS keeps fresh, shows all."""

    attempt: int
    restart: int
    task: str
    address: str
    state: str

    @property
    def file_name(self) -> str:
        return "_".join(map(str, self))

    def follows(self, other: "Holder") -> bool:
        if self.attempt != other.attempt:
            return self.attempt > other.attempt
        return self.task == other.task and self.restart > other.restart


class Lease:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.folder / LEASES
        self._own = Holder(settings.attempt, settings.restart, settings.task, settings.address, "held")
        self._renewed = time.monotonic()
        self._superseded = self._killed = False
        self.file = self._path(self._own)

    def take(self) -> None:
        nfs.make_folders(self._folder)
        # After a restore, the cluster gives out numbers again that the volume has seen.
        self._superseded = any(holder[:3] == self._own[:3] for holder in self.holders())
        for news in ("halt", "ranks", "end") if self._settings.peers else ():
            self._notice(news).touch()
        self.file.touch()
        self._renew()
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def release(self) -> None:
        self.file.rename(self._path(self._own._replace(state="ended")))

    def loss(self) -> str | None:
        """Return why the task must die now, or None if it may go on."""
        if self._killed:
            return "the job was killed"
        if self._superseded:
            return "a newer attempt has taken over"
        return f"the shared volume has not answered for {self._settings.lease_seconds:g} s" if self.ran_out else None

    def setback(self) -> str:
        """Return the scheduler's name for the loss of the lease."""
        return "Killed" if self._killed else "Superseded" if self._superseded else VOLUME_AWAY

    @property
    def ran_out(self) -> bool:
        """An outage may begin just before a renewal is due. One that is shorter than the lease must do no harm."""
        return time.monotonic() - self._renewed > self._settings.lease_seconds * (1 + 1 / RENEWALS_PER_LEASE)

    def holders(self) -> list[Holder]:
        names = (name.split("_") for name in os.listdir(self._folder))
        return [Holder(int(name[0]), int(name[1]), *name[2:]) for name in names if len(name) == 5]

    def addresses(self) -> dict[str, str]:
        """Return the address of each task that has started in this attempt."""
        return {h.task: h.address for h in sorted(self.holders()) if h.attempt == self._own.attempt}

    def lost_predecessors(self) -> list[Holder]:
        lost = self._settings.lost_attempts
        return [h for h in self.holders() if h.state == "held" and h.attempt in lost and self._own.follows(h)]

    def wait_out_predecessors(self) -> None:
        """Wait until each lost task's file has not changed for a whole lease. Only this host's clock is trusted."""
        unchanged_since: dict[tuple[Holder, int], float] = {}
        while lost := self.lost_predecessors():
            for holder in lost:
                with nfs.unless_vanished():
                    version = holder, nfs.fresh_stat(self._path(holder)).st_mtime_ns
                    age = time.monotonic() - unchanged_since.setdefault(version, time.monotonic())
                    if age > self._settings.lease_seconds * MARGIN:
                        self._path(holder).unlink()
            time.sleep(0.2)
        for holder in self.holders():
            if holder.task == self._own.task and self._own.follows(holder):
                self._path(holder).unlink(missing_ok=True)

    def _notice(self, news: str) -> Path:
        return self._folder / f"{news}-notice-{self._settings.attempt}"

    def announce(self, news: str) -> bool:
        """Tell the gang. A notice is the size of a file that exists already, as a full volume has no room for one."""
        os.truncate(self._notice(news), 1)
        return True

    def is_announced(self, news: str) -> bool:
        return nfs.fresh_stat(self._notice(news)).st_size > 0

    def is_halting(self) -> bool:
        """Return whether any task of the gang has begun to halt."""
        with suppress(OSError):
            return self.is_announced("halt")
        return False

    def mark(self, stage: str) -> None:
        """Tell this task's own helpers how far it has come."""
        self._notice(f"{self._settings.task}-{self._settings.restart}-{stage}").touch()

    def has_marked(self, stage: str) -> bool:
        return self._notice(f"{self._settings.task}-{self._settings.restart}-{stage}").exists()

    def have_all_marked(self, *stages: str) -> bool:
        """Return whether each task of this attempt that still runs has marked one of these stages."""
        names = set(os.listdir(self._folder))
        return all(
            any(self._notice(f"{holder.task}-{holder.restart}-{stage}").name in names for stage in stages)
            for holder in self.holders()
            if holder.attempt == self._own.attempt and holder.state == "held"
        )

    def _path(self, holder: Holder) -> Path:
        return self._folder / holder.file_name

    def _renew(self) -> None:
        began = time.monotonic()
        os.utime(self.file)
        self._superseded |= any(holder.follows(self._own) for holder in self.holders())
        # `jobkit kill` leaves this notice, since a kubelet does not shorten a grace time that has begun.
        self._killed = Path(KILL_NOTICE).name in os.listdir(self._folder)
        self._renewed = began

    def _keep_renewing(self) -> None:
        period = self._settings.lease_seconds / RENEWALS_PER_LEASE
        while True:
            # A renewal that hung or failed leaves little of the lease, so the next one comes soon.
            time.sleep(max(self._renewed + period - time.monotonic(), period / 20))
            with suppress(OSError):
                self._renew()
