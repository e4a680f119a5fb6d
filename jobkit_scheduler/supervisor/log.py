"""Copies a task's output to the container's log and to the volume, where it outlasts the pod."""

import math
import os
import re
import select
import threading
import time
from contextlib import suppress
from pathlib import Path

TAIL_BYTES = 1 << 15
LAST_BYTES, LAST_LINES = 1500, 12
# Other hosts see a file on NFS only once it is flushed.
FLUSH_SECONDS = 1
# Anything shorter is no secret, and hiding it would garble the log.
MIN_SECRET_BYTES = 4
MAX_HELD_BYTES = 1 << 20
SAMPLE_BYTES, SAMPLE_SECONDS = 8192, 5


class Mask:
    """Hides secrets in a stream, also where one is split between two reads."""

    def __init__(self, secrets: list[str]) -> None:
        lines = {line.strip() for secret in secrets for line in os.fsencode(secret).splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= MIN_SECRET_BYTES), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def apply(self, data: bytes) -> bytes:
        """No data means the end of the stream."""
        if not self._secrets:
            return data
        text, self._held = self._held + data, b""
        line = text.rpartition(b"\n")[2]
        beginnings = (secret[:size] for secret in self._secrets for size in range(1, min(len(secret), len(line) + 1)))
        if data and len(line) < MAX_HELD_BYTES and any(map(line.endswith, beginnings)):
            text, self._held = text[: -len(line)], line
        return self._pattern.sub(b"***", text)


class Ration:
    """Past its limit, a log gets only the newest lines now and then, so that no task fills the volume by printing."""

    def __init__(self, limit: int) -> None:
        self.left = limit or math.inf
        self.held = b""
        self._held_since = 0.0
        self._received = 0

    def apply(self, data: bytes, last: bool = False) -> bytes:
        if len(data) <= self.left:
            self.left -= len(data)
            return data
        self.left = -1
        if not self.held:
            self._held_since = time.monotonic()
        self.held, self._received = (self.held + data)[-SAMPLE_BYTES:], self._received + len(data)
        return self.due(last)

    def due(self, last: bool = False) -> bytes:
        if not last and time.monotonic() < self._held_since + SAMPLE_SECONDS:
            return b""
        sample, received, self.held, self._received = self.held, self._received, b"", 0
        if received == len(sample):
            return sample
        sample = sample.partition(b"\n")[2] or sample
        return b"\njobkit: this log is over its limit, so %d bytes are left out\n" % (received - len(sample)) + sample


class Log:
    def __init__(self, secrets: list[str], limit: int = 0) -> None:
        self._mask, self._ration = Mask(secrets), Ration(limit)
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
        self._ration.left -= os.fstat(self._file).st_size  # from before a restart in place

    def note(self, message: str) -> None:
        # Never waits: the pipe is full if the volume hangs, and the task must still be fenced.
        if select.select([], [self.writer], [], 0)[1]:
            os.write(self.writer, f"jobkit: {message}\n".encode(errors="replace"))

    def close(self, seconds: float) -> str:
        """Returns the last lines."""
        os.close(self.writer)
        self._copier.join(seconds)
        return "\n".join(self._tail[-LAST_BYTES:].decode(errors="replace").splitlines()[-LAST_LINES:])

    @property
    def tail(self) -> str:
        return self._tail.decode(errors="replace")

    def _copy(self) -> None:
        flush_at: float | None = None
        while True:
            if flush_at and time.monotonic() >= flush_at:
                self._write(self._ration.due())
                self._flush()
                flush_at = time.monotonic() + FLUSH_SECONDS if self._ration.held else None
            if not select.select([self._reader], [], [], FLUSH_SECONDS if flush_at else None)[0]:
                continue
            data = os.read(self._reader, 1 << 16)
            shown = self._mask.apply(data)
            self._tail = (self._tail + shown)[-TAIL_BYTES:]
            self._write(self._ration.apply(shown, last=not data))
            if not data:
                return self._flush()
            flush_at = flush_at or time.monotonic() + FLUSH_SECONDS

    def _write(self, data: bytes) -> None:
        for target in filter(None, (1, self._file)):
            rest = data
            with suppress(OSError):  # a full volume must not stop the task
                while rest:
                    rest = rest[os.write(target, rest) :]

    def _flush(self) -> None:
        if self._file:
            with suppress(OSError):
                os.fdatasync(self._file)
