"""Lets one thread read from a WebSocket while another writes to it."""

import select
import ssl
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from websocket import WebSocket

Result = TypeVar("Result")


class _Duplex(ssl.SSLSocket):
    """OpenSSL keeps one state for both directions, so a read that overlaps a write can report a lost connection."""

    def take_turns(self) -> None:
        # The handler of a window's resizing writes from the thread that reads.
        self._turn, self._patience, self._descriptor = threading.RLock(), super().gettimeout(), self.fileno()
        self.setblocking(False)

    def gettimeout(self) -> float | None:
        return self._patience

    def settimeout(self, seconds: float | None) -> None:
        self._patience = seconds

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        return self._in_turn(partial(super().recv, buflen, flags))

    def send(self, data: bytes, flags: int = 0) -> int:  # type: ignore[override]
        return self._in_turn(partial(super().send, data, flags))

    def _in_turn(self, operation: Callable[[], Result]) -> Result:
        while True:
            with self._turn:
                try:
                    return operation()
                except ssl.SSLWantReadError:
                    reading, writing = [self._descriptor], []
                except ssl.SSLWantWriteError:
                    reading, writing = [], [self._descriptor]
            if not any(select.select(reading, writing, [], self._patience)):
                raise TimeoutError("timed out")


def allow_two_threads(line: WebSocket) -> None:
    if isinstance(line.sock, ssl.SSLSocket):
        # The libraries make the socket themselves, and look for that class when they ask what is buffered.
        line.sock.__class__ = _Duplex
        cast(_Duplex, line.sock).take_turns()
