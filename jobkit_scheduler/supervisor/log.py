"""Copies a task's output to the container's log and to the volume, where it outlasts the pod."""

import os
import select
import threading
import time
from contextlib import suppress
from pathlib import Path

TAIL_BYTES = 1500
TAIL_LINES = 12
# Other hosts see a file on NFS only once it is flushed.
FLUSH_SECONDS = 1


class Log:
    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        # So that a program which drops root can still open /dev/stdout.
        os.fchmod(self.writer, 0o666)
        self._file: int | None = None
        self._tail = b""
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    def keep_in(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)

    def note(self, message: str) -> None:
        # Never waits: the pipe is full if the volume hangs, and the task must still be fenced.
        if select.select([], [self.writer], [], 0)[1]:
            os.write(self.writer, f"jobkit: {message}\n".encode(errors="replace"))

    def close(self, seconds: float) -> str:
        """Returns the last lines."""
        os.close(self.writer)
        self._copier.join(seconds)
        return "\n".join(self._tail.decode(errors="replace").splitlines()[-TAIL_LINES:])

    def _copy(self) -> None:
        flush_at: float | None = None
        while True:
            if flush_at and time.monotonic() >= flush_at:
                self._flush()
                flush_at = None
            if not select.select([self._reader], [], [], FLUSH_SECONDS if flush_at else None)[0]:
                continue
            data = os.read(self._reader, 1 << 16)
            if not data:
                return self._flush()
            self._tail = (self._tail + data)[-TAIL_BYTES:]
            flush_at = flush_at or time.monotonic() + FLUSH_SECONDS
            for target in filter(None, (1, self._file)):
                rest = data
                with suppress(OSError):  # a full volume must not stop the task
                    while rest:
                        rest = rest[os.write(target, rest) :]

    def _flush(self) -> None:
        if self._file:
            with suppress(OSError):
                os.fdatasync(self._file)
