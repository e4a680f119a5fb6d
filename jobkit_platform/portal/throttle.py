"""Slows down guessing."""

import math
import threading
import time
from collections.abc import Callable

from jobkit.errors import JobkitError

MAX_KEYS = 10_000


class TooManyTries(JobkitError):
    pass


class Throttle:
    """Each key has some free tries, and earns one back every so many seconds."""

    def __init__(self, free: int, seconds_each: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._free, self._seconds_each, self._clock, self._lock = free, seconds_each, clock, threading.Lock()
        # At this time a key has all its tries again.
        self._rested_at: dict[str, float] = {}

    def spend(self, key: str) -> None:
        """Call this before the guess is judged, so that guesses which come at once are all counted."""
        with self._lock:
            now = self._clock()
            if len(self._rested_at) > MAX_KEYS:
                self._rested_at = {each: moment for each, moment in self._rested_at.items() if moment > now}
            rested_at = max(now, self._rested_at.get(key, now)) + self._seconds_each
            if (wait := rested_at - now - self._free * self._seconds_each) > 1e-6:
                raise TooManyTries(f"There have been too many tries. Wait {math.ceil(wait)} s, and try again.")
            self._rested_at[key] = rested_at

    def refund(self, key: str) -> None:
        """Give back a try that was right."""
        with self._lock:
            if key in self._rested_at:
                self._rested_at[key] -= self._seconds_each
