"""Keeps MPI's own daemons from cutting a halt short.

mpirun and its daemons carry MPI_Finalize, so they must run while ranks save. But once one rank has ended badly, or one
daemon has gone, they kill every rank within two seconds. So each task keeps its daemons until a rank has ended anywhere
in the gang, and then all the tasks freeze theirs.
"""

import threading
import time
from contextlib import suppress

from . import processes
from .lease import Lease

DAEMONS = {
    "mpirun",
    "mpiexec",
    "orterun",
    "orted",
    "prterun",
    "prte",
    "prted",
    "mpiexec.hydra",
    "hydra_pmi_proxy",
    "pmi_proxy",
}
POLL_SECONDS = 0.05
# The daemons have this long to pass on the last lines of a rank that has ended.
FLUSH_SECONDS = 0.25
# Kubelets signal a gang's pods at different moments. The first task waits for the others for at most this long.
GATHER_SECONDS = 3
# By then every task has heard of the halt, and has said whether it has ranks.
ROLL_CALL_SECONDS = 5
# A frozen daemon is kept for this long, so that none that has yet to be frozen sees it go.
LINGER_SECONDS = 2
# MPI_Finalize sleeps thousands of times in a second.
LOOK_SECONDS, POLLING_WAITS = 1, 200


class Gang:
    """The volume may hang, so only a thread touches it."""

    def __init__(self, lease: Lease | None, has_ranks: bool) -> None:
        self._lease, self._began = lease, time.monotonic()
        self._has_ranks, self._has_ended_here = has_ranks, False
        self._ended_at: float | None = None
        self._gathered = threading.Event()
        if lease:
            threading.Thread(target=self._exchange, args=[lease], daemon=True).start()

    def _exchange(self, lease: Lease) -> None:
        with suppress(OSError):
            lease.mark("watching")
        while self._ended_at is None:
            with suppress(OSError):
                if not self._gathered.is_set() and lease.have_all_marked("watching", "halting"):
                    self._gathered.set()
                self._has_ranks = lease.announce("ranks") if self._has_ranks else lease.is_announced("ranks")
                if lease.announce("end") if self._has_ended_here else lease.is_announced("end"):
                    self._ended_at = time.monotonic()
            time.sleep(POLL_SECONDS)
        self._gathered.set()

    def gather(self) -> None:
        """Wait until every task watches its ranks. Once one rank is signalled, any of them may end."""
        if self._lease:
            self._gathered.wait(GATHER_SECONDS)

    def note_end_of_a_rank(self) -> None:
        self._has_ended_here = True
        if not self._lease:
            self._ended_at = self._ended_at or time.monotonic()

    @property
    def is_frozen_everywhere(self) -> bool:
        if self._ended_at is None or not self._lease:
            return True
        return time.monotonic() > self._ended_at + FLUSH_SECONDS + LINGER_SECONDS

    @property
    def needs_daemons(self) -> bool:
        if self._ended_at is not None:
            return time.monotonic() < self._ended_at + FLUSH_SECONDS
        return self._has_ranks or (bool(self._lease) and time.monotonic() < self._began + ROLL_CALL_SECONDS)


class Finalizing:
    """Finds the ranks that have saved, and now wait in MPI_Finalize for a frozen daemon.

    Python gives up its signal handlers before it calls that. So may a program that is still saving, but such a one does
    more than poll.
    """

    def __init__(self) -> None:
        self._looks: dict[int, tuple[float, int, str]] = {}

    def among(self, ranks: set[int]) -> set[int]:
        found, now = set(), time.monotonic()
        for rank in filter(None, map(processes.find, ranks)):
            if rank.catches_sigterm or not rank.sleeps:
                continue
            look = now, rank.waits, rank.traffic
            then, waits, traffic = self._looks.setdefault(rank.pid, look)
            if now > then + LOOK_SECONDS:
                self._looks[rank.pid] = look
                if traffic == look[2] and rank.waits - waits > POLLING_WAITS * (now - then):
                    found.add(rank.pid)
        return found
