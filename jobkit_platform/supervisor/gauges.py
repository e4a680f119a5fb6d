"""Keeps measuring the task's volumes, because an outage may be over, or a failed save deleted, when the task ends."""

import errno
import math
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from jobkit_platform.common.portable import room

GONE = (errno.ESTALE, errno.EIO, errno.ENOTCONN, errno.ETIMEDOUT)
# These are parts of a lease. By default they are 2 s between measurements, 10 s for a stall, and 60 s of memory.
PERIOD, STALL, RECENT = 1 / 60, 1 / 12, 1 / 2
MIN_STALL_SECONDS, MAX_PERIOD_SECONDS = 4, 2
NEARLY_FULL = 0.02


class Gauge:
    """It asks one volume for its free room, which an NFS client never answers from its cache."""

    def __init__(self, folder: Path, top: Path, lease_seconds: float, shared_name: str = "") -> None:
        self.folder, self.top, self.shared_name = folder, top, shared_name
        self._period = min(lease_seconds * PERIOD, MAX_PERIOD_SECONDS)
        self._stall, self._recent = max(lease_seconds * STALL, MIN_STALL_SECONDS), lease_seconds * RECENT
        self.free = math.inf
        self._asked, self._failing = math.inf, False
        self._last_outage = self._last_low = -math.inf
        threading.Thread(target=self._keep_measuring, daemon=True).start()

    @property
    def is_away(self) -> bool:
        return self._failing or time.monotonic() - self._asked > self._stall

    @property
    def was_away(self) -> bool:
        return self.is_away or time.monotonic() - self._last_outage < self._recent

    @property
    def was_low(self) -> bool:
        return time.monotonic() - self._last_low < self._recent

    def measure(self) -> None:
        before, (size, self.free) = self.free, room.measure(self.folder)
        # A save that is using up the room this fast may fail, and be deleted, before the next measurement.
        if self.free < size * NEARLY_FULL or self.free < 2 * (before - self.free) < math.inf:
            self._last_low = time.monotonic()

    def _keep_measuring(self) -> None:
        while True:
            self._asked, failing = time.monotonic(), False
            try:
                self.measure()
            except OSError as error:
                failing = error.errno in GONE
            if failing or self.is_away:
                self._last_outage = time.monotonic()
            self._asked, self._failing = math.inf, failing
            time.sleep(self._period)


def answer_probes(gauge: Gauge, address: str, port: int) -> None:
    """Tell the kubelet's readiness probe whether the volume answers. The scheduler reads that from the pod.

    The first probe always passes, since a pod that has never been ready looks like one that is still starting.
    """

    def keep_answering(listener: socket.socket) -> None:
        has_passed = False
        while True:
            with suppress(OSError), listener.accept()[0] as caller:
                caller.settimeout(1)
                caller.recv(4096)
                answer = b"503 The volume does not answer" if has_passed and gauge.is_away else b"200 OK"
                caller.sendall(b"HTTP/1.0 %b\r\n\r\n" % answer)
                has_passed = True

    with suppress(OSError):  # Another container of the pod may have the port.
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        threading.Thread(target=keep_answering, args=[listener], daemon=True).start()
