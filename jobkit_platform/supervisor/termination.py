"""Tells a host's shutdown from the kubelet's request to stop. Only systemd follows its SIGTERM with SIGCONT."""

import math
import time

# Two signals that are sent together can reach different threads, and so be handled in either order.
TOGETHER_SECONDS = 1


class Termination:
    """One handler can interrupt the other, so each notes only its own signal and the two are compared later."""

    def __init__(self) -> None:
        self._asked_at, self._continued_at = math.inf, -math.inf

    def note_sigterm(self) -> None:
        self._asked_at = min(self._asked_at, time.monotonic())

    def note_sigcont(self, *_: object) -> None:
        self._continued_at = time.monotonic()

    @property
    def is_asked(self) -> bool:
        return self._asked_at < math.inf

    @property
    def is_shutdown(self) -> bool:
        return self._continued_at > self._asked_at - TOGETHER_SECONDS
