"""Whole lines from the logs that tasks keep on the volume."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

from jobkit.client.api import patiently
from jobkit.client.volume import Volume

POLL_SECONDS = 0.5
MAX_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class LogLine:
    attempt: int
    task: str
    text: str


def _line(log: str, data: bytes) -> LogLine:
    attempt, task = log.removesuffix(".log").split("/")
    return LogLine(int(attempt), task, data.decode(errors="replace").rstrip("\r\n"))


def read_logs(
    volume: Volume, folder: str, pattern: str, tail: int | None, more_to_come: Callable[[], bool]
) -> Iterator[LogLine]:
    offsets: dict[str, int] = {}
    unfinished: dict[str, bytes] = {}
    ask: Callable[[Callable[[], Any]], Any] = call
    while True:
        # Asked before reading, so that the last read comes after the last write.
        following = ask(more_to_come)
        question = {"folder": folder, "offsets": offsets, "pattern": pattern, "tail": tail}
        reply = ask(partial(volume.ask, "POST /logs", question))
        if following:  # only now, so that a cluster that is down from the start is reported at once
            ask = patiently
        for chunk in reply["chunks"]:
            log = chunk["log"]
            offsets[log] = chunk["offset"]
            lines = (unfinished.pop(log, b"") + chunk["data"].encode("latin-1")).splitlines(keepends=True)
            if lines and not lines[-1].endswith(b"\n") and len(lines[-1]) < MAX_LINE_BYTES:
                unfinished[log] = lines.pop()
            yield from (_line(log, line) for line in lines)
        if not reply["more"]:
            if not following:
                break
            tail = None
            time.sleep(POLL_SECONDS)
    yield from (_line(log, line) for log, line in unfinished.items())
