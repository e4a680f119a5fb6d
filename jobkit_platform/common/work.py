"""A queue of keys to reconcile: never one key twice at once, with back-off after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container

from jobkit.errors import Conflict, JobkitError

log = logging.getLogger(__name__)
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.05, 10


class WorkQueue:
    def __init__(self, reconcile: Callable[[str], Awaitable[None]]) -> None:
        self._reconcile = reconcile
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._wanted: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._delays: dict[str, float] = {}
        self._rests: dict[str, float] = {}

    def add(self, key: str) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    def discard(self, key: str) -> None:
        self._wanted.discard(key)

    def put_last(self, keys: Container[str]) -> None:
        """Move those that wait in the queue behind all the others."""
        waiting = [self._ready.get_nowait() for _ in range(self._ready.qsize())]
        for key in sorted(waiting, key=keys.__contains__):
            self._ready.put_nowait(key)

    def add_after(self, key: str, seconds: float) -> None:
        """Only the earliest timer is kept, and only until the key is next reconciled."""
        loop, earlier = asyncio.get_running_loop(), self._timers.get(key)
        if earlier and earlier.when() <= loop.time() + seconds:
            return
        if earlier:
            earlier.cancel()
        self._timers[key] = loop.call_later(seconds, self.add, key)

    def rest(self, key: str, seconds: float) -> None:
        """Keep the key that is being reconciled out of the queue for this long afterwards."""
        self._rests[key] = seconds

    async def run(self, workers: int) -> None:
        await asyncio.gather(*(self._work() for _ in range(workers)))

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            if key not in self._wanted or key in self._busy:  # it was discarded
                continue
            self._wanted.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                await self._reconcile(key)
                self._delays.pop(key, None)
            except Exception as error:
                if not isinstance(error, Conflict):
                    log.warning("%s: %r", key, error, exc_info=not isinstance(error, JobkitError))
                delay = self._delays.get(key, FIRST_RETRY_SECONDS)
                self._delays[key] = min(2 * delay, LAST_RETRY_SECONDS)
                self.add_after(key, delay)
            if rest := self._rests.pop(key, 0):
                asyncio.get_running_loop().call_later(rest, self._release, key)
            else:
                self._release(key)
            # A reconcile that changes nothing never waits, and thousands of those must not starve the watches.
            await asyncio.sleep(0)

    def _release(self, key: str) -> None:
        self._busy.remove(key)
        if key in self._wanted:
            self._ready.put_nowait(key)
