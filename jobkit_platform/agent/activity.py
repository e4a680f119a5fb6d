"""Tells whether a task computes, loads or saves. Any doubt counts as work."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jobkit.model.health import Card
from jobkit_platform.agent.containers import read_fields

# A process that only polls, as a launcher or a waiting rank does, uses less of a core than this.
BUSY_CORES = 0.03
# Heartbeats, probes and monitoring libraries stay below these.
BUSY_BYTES_PER_SECOND, BUSY_FAULTS_PER_SECOND = 20_000, 1
# A card that waits in a collective runs one kernel for ever. That draws little power, and hardly touches its memory.
SPINNING_USE, SPINNING_MEMORY_USE, SPINNING_POWER_SHARE = 90, 2, 0.35
TICKS = os.sysconf("SC_CLK_TCK")


def spins(card: Card) -> bool:
    if not (card.watts and card.limit_watts) or card.memory_use_percent is None:
        return False
    is_cool = card.watts < SPINNING_POWER_SHARE * card.limit_watts
    return is_cool and (card.use_percent or 0) >= SPINNING_USE and card.memory_use_percent <= SPINNING_MEMORY_USE


def any_works(cards: list[Card]) -> bool:
    return any(card.use_percent != 0 and not spins(card) for card in cards)


@dataclass(frozen=True)
class Counters:
    """These are one process's, with those of the children that it has collected."""

    parent: int = 0
    cpu_seconds: float = 0
    page_faults: int = 0
    bytes_moved: int = 0
    waits_for_disk: bool = False


@dataclass(frozen=True)
class Snapshot:
    time: float
    processes: dict[int, Counters] = field(default_factory=dict)
    network_bytes: int = 0


def _stat(path: Path) -> list[bytes]:
    return path.read_bytes().rpartition(b")")[2].split()


def _counters(pid: int) -> Counters:
    folder = Path(f"/proc/{pid}")
    stat, moved = _stat(folder / "stat"), {}
    with suppress(OSError):  # Some kernels do not count these.
        moved = read_fields(folder / "io")
    return Counters(
        parent=int(stat[1]),
        cpu_seconds=sum(map(int, stat[11:15])) / TICKS,
        page_faults=int(stat[9]) + int(stat[10]),
        bytes_moved=int(moved.get("rchar", 0)) + int(moved.get("wchar", 0)),
        waits_for_disk=stat[0] == b"D",
    )


def any_thread_waits_for_disk(pids: list[int]) -> bool:
    """A large save can spend minutes in one flush. A task has too many threads to ask this at every reading."""
    for thread in (path for pid in pids for path in Path(f"/proc/{pid}").glob("task/*/stat")):
        with suppress(OSError, IndexError):
            if _stat(thread)[0] == b"D":
                return True
    return False


def take_snapshot(supervisor: int, pids: list[int], now: float) -> Snapshot:
    processes = {}
    for pid in pids:
        with suppress(OSError, IndexError):
            processes[pid] = _counters(pid)
    # The supervisor's own work is none of the task's, but its children must be known as the task's.
    processes[supervisor] = Counters()
    # A rank that waits polls its peers within the pod, so the loopback is left out.
    links = (line.partition(":") for line in Path(f"/proc/{supervisor}/net/dev").read_text().splitlines()[2:])
    counts = [numbers.split() for name, _, numbers in links if name.strip() != "lo"]
    return Snapshot(now, processes, sum(int(it[0]) + int(it[8]) for it in counts))


def has_worked(before: Snapshot, after: Snapshot, spinning_cards: int) -> bool:
    """A process that waits for a spinning card keeps a core busy too, so that many busy processes are excused."""
    seconds, busy = after.time - before.time, 0
    moved, faults = after.network_bytes - before.network_bytes, 0
    for pid, now in after.processes.items():
        # One that has just been started from outside, as `jobkit stacks` does, counts only from now on.
        then = before.processes.get(pid) or (Counters() if now.parent in after.processes else now)
        busy += now.cpu_seconds - then.cpu_seconds > BUSY_CORES * seconds
        moved, faults = moved + now.bytes_moved - then.bytes_moved, faults + now.page_faults - then.page_faults
        if now.waits_for_disk:
            return True
    return busy > spinning_cards or moved > BUSY_BYTES_PER_SECOND * seconds or faults > BUSY_FAULTS_PER_SECOND * seconds
