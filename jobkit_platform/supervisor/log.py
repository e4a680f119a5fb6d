"""Copies a task's output to the container's log and to the volume, where it outlasts the pod."""

import math
import os
import re
import select
import threading
import time
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import CUT_LOG_SUFFIX
from jobkit_platform.common.portable import nfs

from .bars import REDRAW, last_states

TAIL_BYTES = 1 << 15
LAST_CHARACTERS, LAST_LINES = 1500, 12
# Other hosts see a file on NFS only once it is flushed.
FLUSH_SECONDS = 1
# Anything shorter is no secret, and hiding it would garble the log.
MIN_SECRET_BYTES = 4
MAX_HELD_BYTES = 1 << 20
SAMPLE_BYTES, SAMPLE_SECONDS = 8192, 5
REDRAW_SECONDS = 0.5
# Past the limit, this much is still kept from the start of each of the first few errors.
ERROR = re.compile(rb"Traceback \(most recent call last\)|Fatal Python error|terminate called|Exception in thread")
ERROR_BYTES, ERRORS_KEPT = 1 << 16, 16
LOST = b"\njobkit: lines are missing here, because the volume was full\n"


class Mask:
    """Hides secrets in a stream, also where one is split between two reads."""

    def __init__(self, secrets: list[str]) -> None:
        lines = {line.strip() for secret in secrets for line in os.fsencode(secret).splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= MIN_SECRET_BYTES), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def apply(self, data: bytes) -> bytes:
        """Return the data with its secrets hidden. Empty data means the end of the stream."""
        if not self._secrets:
            return data
        text, self._held = self._held + data, b""
        line = text.rpartition(b"\n")[2]
        beginnings = (secret[:size] for secret in self._secrets for size in range(1, min(len(secret), len(line) + 1)))
        if data and len(line) < MAX_HELD_BYTES and any(map(line.endswith, beginnings)):
            text, self._held = text[: -len(line)], line
        return self._pattern.sub(b"***", text)


class LogLimit:
    """Past its limit, a log gets only the newest lines now and then, so that no task fills the volume by printing."""

    def __init__(self, limit: int) -> None:
        self.left = self._left_for_redraws = limit or math.inf
        self.held = b""
        self._held_since = 0.0
        self._received = self._left_of_error = 0
        self._errors_left = ERRORS_KEPT

    def apply(self, data: bytes, last: bool = False) -> bytes:
        """Return what to log. A progress bar's redraws have a limit of their own, so they never cost a line."""
        lines, newline, end = data.rpartition(b"\n")
        if last or not REDRAW.search(end):
            return self._cap(data, last)
        kept = self._cap(lines + newline, last)
        self._left_for_redraws -= len(end)
        return kept + (end if self._left_for_redraws >= 0 and not self.held else self._cap(end, last))

    def _cap(self, data: bytes, last: bool) -> bytes:
        if len(data) <= self.left:
            self.left -= len(data)
            if len(data) > self.left - ERROR_BYTES and ERROR.search(data):  # The limit must not cut an error in two.
                self._left_of_error = ERROR_BYTES
            return data
        self.left = -1
        kept, data = data[: self._left_of_error], data[self._left_of_error :]
        self._left_of_error -= len(kept)
        if not self.held:
            self._held_since = time.monotonic()
        text = self.held + data
        if self._errors_left and (error := ERROR.search(text)):
            self._errors_left, self._left_of_error = self._errors_left - 1, ERROR_BYTES
            start = text.rfind(b"\n", max(0, error.start() - 200), error.start()) + 1 or error.start()
            self.held, self._received = text[:start][-SAMPLE_BYTES:], self._received + start - len(self.held)
            return kept + self.due(last=True) + self._cap(text[start:], last)
        self.held, self._received = text[-SAMPLE_BYTES:], self._received + len(data)
        return kept + self.due(last)

    def due(self, last: bool = False) -> bytes:
        if not last and time.monotonic() < self._held_since + SAMPLE_SECONDS:
            return b""
        sample, received, self.held, self._received = self.held, self._received, b"", 0
        if received == len(sample):
            return sample
        sample = sample.partition(b"\n")[2] or sample
        return b"\njobkit: this log is over its limit, so %d bytes are left out\n" % (received - len(sample)) + sample


class LogFile:
    """A full volume must not stop the task. What it refuses waits in memory, and what is lost after all is marked."""

    def __init__(self, path: Path) -> None:
        nfs.make_folders(path.parent)
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._cut = path.with_suffix(CUT_LOG_SUFFIX)
        self.size = os.fstat(self._file).st_size
        self.waiting = b""
        with suppress(FileNotFoundError):  # The mark is from before a restart in place.
            self._cut.unlink()
            self.waiting = LOST

    def write(self, data: bytes) -> None:
        self.waiting += data
        with suppress(OSError):
            while self.waiting:
                self.waiting = self.waiting[os.write(self._file, self.waiting) :]
        if len(self.waiting) > MAX_HELD_BYTES:
            self.waiting = LOST + self.waiting[-MAX_HELD_BYTES // 2 :].partition(b"\n")[2]

    def flush(self) -> None:
        self.write(b"")
        try:
            os.fdatasync(self._file)
        except OSError:  # NFS tells only now that it could not keep what it was given.
            self.waiting = LOST + self.waiting.removeprefix(LOST)

    def close(self) -> None:
        self.flush()
        if self.waiting:
            with suppress(OSError):  # An empty file needs no room.
                self._cut.touch()


class Log:
    def __init__(self, secrets: list[str], limit: int = 0) -> None:
        self._mask, self._limit = Mask(secrets), LogLimit(limit)
        self._reader, self.writer = os.pipe()
        # A program that drops root must still be able to open /dev/stdout.
        os.fchmod(self.writer, 0o666)
        self._file: LogFile | None = None
        self._tail = b""
        self._received = self._noted = 0
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    def keep_in(self, path: Path) -> None:
        self._file = LogFile(path)
        self._limit.left -= self._file.size  # A task that restarts in place adds to its earlier log.

    def note(self, message: str) -> None:
        # This never waits, because the pipe is full if the volume hangs, and the task must still be fenced.
        if select.select([], [self.writer], [], 0)[1]:
            start = "" if self._tail[-1:] in (b"", b"\n") else "\n"
            data = f"{start}jobkit: {message}\n".encode(errors="replace")
            self._noted += len(data)
            os.write(self.writer, data)

    @property
    def printed(self) -> int:
        """This is how many bytes the program has printed. While a note is on its way, it is too low."""
        return self._received - self._noted

    def drain(self, pipe: Path) -> None:
        """Copy another process's pipe into the log, until the last of its writers has ended."""

        def copy(source: int, target: int) -> None:
            with open(target, "wb") as log:
                while data := os.read(source, 1 << 16):
                    log.write(data)
                    log.flush()

        with suppress(OSError):
            source = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
            os.set_blocking(source, True)
            # The thread has a writer of its own, so `close` waits for what it still has to copy.
            threading.Thread(target=copy, args=(source, os.dup(self.writer)), daemon=True).start()

    def close(self, seconds: float) -> str:
        """Wait this long for the rest of the output, and return the last lines."""
        os.close(self.writer)
        self._copier.join(seconds)
        return self.last_lines

    @property
    def tail(self) -> str:
        return self._tail.replace(b"\r", b"").decode(errors="replace")

    @property
    def last_lines(self) -> str:
        return "\n".join(self.tail[-LAST_CHARACTERS:].splitlines()[-LAST_LINES:])

    def _copy(self) -> None:
        flush_at: float | None = None
        while True:
            if flush_at and time.monotonic() >= flush_at:
                self._write(self._limit.due())
                if self._file:
                    self._file.flush()
                is_left = self._limit.held or (self._file and self._file.waiting)
                flush_at = time.monotonic() + FLUSH_SECONDS if is_left else None
            if not select.select([self._reader], [], [], FLUSH_SECONDS if flush_at else None)[0]:
                continue
            shown, ended = self._read()
            tail = self._tail + shown
            self._tail = (last_states(tail) if REDRAW.search(tail) else tail)[-TAIL_BYTES:]
            self._write(self._limit.apply(shown, last=ended))
            if ended:
                return self._file.close() if self._file else None
            flush_at = flush_at or time.monotonic() + FLUSH_SECONDS

    def _read(self) -> tuple[bytes, bool]:
        """Return what to show, and whether that is the end. Only the last of a bar's quick redraws is kept."""
        shown = self._mask.apply(data := self._receive())
        if not REDRAW.search(shown):
            return shown, not data
        gathered, until = bytearray(shown), time.monotonic() + REDRAW_SECONDS
        while data and len(gathered) < MAX_HELD_BYTES and (left := until - time.monotonic()) > 0:
            if select.select([self._reader], [], [], left)[0]:
                gathered += self._mask.apply(data := self._receive())
        return last_states(bytes(gathered)), not data

    def _receive(self) -> bytes:
        data = os.read(self._reader, 1 << 16)
        self._received += len(data)
        return data

    def _write(self, data: bytes) -> None:
        rest = data
        with suppress(OSError):
            while rest:
                rest = rest[os.write(1, rest) :]
        if self._file:
            self._file.write(data)
