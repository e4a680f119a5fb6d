"""Watches one task. Each has a thread of its own, so that one which cannot be read holds up no other."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jobkit.model import Json
from jobkit.model.health import Card, Fault, TaskReport
from jobkit.model.volume import RUNTIMES
from jobkit_platform.agent import activity, stacks
from jobkit_platform.agent.containers import Container, read_fields
from jobkit_platform.agent.mailbox import Mailbox
from jobkit_platform.common.portable.protocol import READING_FILE, STACKS_FILE

TICK_SECONDS, FIRST_TRIES, LONGEST_REST_SECONDS = 1, 30, 8
# With this much CPU and no spinning card, a task is at work, and its processes need not be read.
PLAINLY_BUSY_CORES = 0.5
SHOWN = ("index", "uuid", "model", "usePercent", "memoryBytes", "memoryTotalBytes", "watts", "limitWatts", "celsius")


class Gpus(NamedTuple):
    """This is what the agent knows of the node's GPUs at one moment."""

    cards: dict[str, Card]
    by_pod: dict[str, list[str]]
    faults: list[Fault]


def _supervisor_in(container: Container) -> int | None:
    for pid in container.pids():
        with suppress(OSError, KeyError):
            if read_fields(Path(f"/proc/{pid}/status"))["NSpid"].split()[-1] == "1":
                return pid if RUNTIMES.encode() in Path(f"/proc/{pid}/cmdline").read_bytes() else None
    return None


class TaskWatch:
    def __init__(self, container: Container, gpus: Callable[[], Gpus], seconds: float) -> None:
        self.container, self._gpus, self._seconds = container, gpus, seconds
        self._began = time.time()
        self._taken_at = self._active_at = self._gpus_used_at = time.monotonic()
        self._cpu_seconds = 0.0
        self._snapshot: activity.Snapshot | None = None
        self._reading: Json = {}
        # This is None until the first reading, and again once the task has ended.
        self.report: TaskReport | None = None
        self._lock = threading.Lock()

    def take_report(self) -> TaskReport | None:
        """Return the report, and count the GPUs' time anew."""
        with self._lock:
            report = self.report
            self.report = report and replace(report, measured_seconds=0, busy_seconds=0)
        return report

    def run(self) -> None:
        # A container's first process becomes the supervisor only after some moments.
        tries = FIRST_TRIES
        while (tries := tries - 1) >= 0 and self.container.memory_group.exists():
            try:
                if supervisor := _supervisor_in(self.container):
                    tries = FIRST_TRIES
                    with closing(Mailbox(supervisor)) as mailbox:
                        self._follow(supervisor, mailbox)
            except OSError:
                pass  # It has probably ended.
            finally:
                with self._lock:
                    self.report = None
            time.sleep(TICK_SECONDS)

    def _follow(self, supervisor: int, mailbox: Mailbox) -> None:
        self._cpu_seconds, self._taken_at = self.container.cpu_seconds(), time.monotonic()
        delivered: Json = {}
        self._reading, rests_until = {}, 0.0
        while True:
            time.sleep(min(TICK_SECONDS, self._seconds))
            if not self._reading or time.monotonic() > self._taken_at + self._seconds - TICK_SECONDS / 2:
                if supervisor not in (pids := self.container.pids()):
                    return
                self._measure(supervisor, pids, mailbox)
            if (reading := self._reading | {"fault": self._fault()}) != delivered:
                mailbox.deliver(READING_FILE, delivered := reading)
            if time.monotonic() > rests_until and mailbox.take_request():
                asked, pids = time.monotonic(), [pid for pid in self.container.pids() if pid != supervisor]
                answer = {"takenAt": asked, "waitsForDisk": activity.any_thread_waits_for_disk(pids)}
                mailbox.deliver(STACKS_FILE, answer | {"processes": stacks.of_processes(pids)})
                # A task that asks without end must not keep the node busy.
                rests_until = (now := time.monotonic()) + min(4 * (now - asked), LONGEST_REST_SECONDS)

    def _fault(self) -> str:
        """Return what would explain the task's failure. An error from before its time would not."""
        gpus = self._gpus()
        own = gpus.by_pod.get(self.container.uid, [])
        return next((it.message for it in gpus.faults if it.strikes(own) and it.time > self._began), "")

    def _measure(self, supervisor: int, pids: list[int], mailbox: Mailbox) -> None:
        container, gpus, now = self.container, self._gpus(), time.monotonic()
        own = gpus.by_pod.get(container.uid, [])
        cards = sorted((gpus.cards[uuid] for uuid in own if uuid in gpus.cards), key=lambda card: card.index)
        seconds, cpu_seconds, memory = now - self._taken_at, container.cpu_seconds(), container.memory_bytes()
        cores = round((cpu_seconds - self._cpu_seconds) / seconds, 3)
        self._taken_at, self._cpu_seconds = now, cpu_seconds
        # A card that cannot be read may be at work.
        is_blind = len(cards) < len(own)
        if is_blind or any(card.use_percent != 0 for card in cards):
            self._gpus_used_at = now
        spinning = sum(map(activity.spins, cards))
        is_busy = is_blind or activity.any_works(cards) or (cores > PLAINLY_BUSY_CORES and not spinning)
        before, self._snapshot = self._snapshot, None if is_busy else activity.take_snapshot(supervisor, pids, now)
        if not (before and self._snapshot) or activity.has_worked(before, self._snapshot, spinning):
            self._active_at = now
        shown = [{key: fields.get(key) for key in SHOWN} for fields in map(Card.to_json, cards)]
        self._reading = {"takenAt": now, "activeAt": self._active_at, "seconds": seconds}
        self._reading |= {"cpuCores": cores, "memoryBytes": memory, "gpus": shown}

        uses = [card.use_percent / 100 for card in cards if card.use_percent is not None]
        report = TaskReport(container.uid, container.namespace, container.pod, container.name, own, cores, memory)
        report.idle_seconds = round(now - self._gpus_used_at) if own else 0
        report.is_hung, report.is_saved = mailbox.hang()
        with self._lock:
            earlier = self.report or report
            report.measured_seconds = round(earlier.measured_seconds + len(uses) * seconds, 2)
            report.busy_seconds = round(earlier.busy_seconds + sum(uses) * seconds, 2)
            self.report = report
