"""Reads whole lines from the logs that tasks keep on the volume."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import call
from typing import Any

from jobkit.api import retry_through_outage
from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.array import Elements
from jobkit.model.job import Job
from jobkit_transfer.file_service import FileService

POLL_SECONDS = 0.5
MAX_LINE_BYTES = 1 << 20
CUT_SHORT = b"jobkit: the end of this log is missing, because the volume was full"
Ask = Callable[[Callable[[], Any]], Any]


@dataclass(frozen=True)
class LogLine:
    attempt: int
    task: str
    text: str


class Redraw(LogLine):
    """This is a progress bar that is still being drawn. The task's next line takes its place."""


def _last_state(data: bytes) -> bytes:
    return next((state for state in reversed(data.split(b"\r")) if state.strip()), data.replace(b"\r", b""))


def _line(log: str, data: bytes, kind: type[LogLine] = LogLine) -> LogLine:
    attempt, task = log.removesuffix(".log").split("/")
    return kind(int(attempt), task, _last_state(data).decode(errors="replace"))


def log_pattern(job: Job, task: str | None, attempt: int | None, follow: bool) -> str:
    """Return the glob for the logs of a task or a role in one attempt. None stands for all of them."""
    if attempt is not None and not follow and not 0 < attempt <= job.status.attempt:
        raise NotFound(f"{job.name} has had {job.status.attempt} attempt(s), counted from 1.")
    tasks = {f"{role.name}-{index}" for role in job.spec.roles for index in range(role.replicas)}
    tasks |= {each.name for each in job.status.tasks}
    if task and task not in tasks | job.roles.keys():
        raise NotFound(
            f"{job.name} has no task {task!r}. Name a role ({', '.join(job.roles)}) or a task, like {min(tasks)}."
        )
    return f"{attempt or '*'}/{task if task in tasks else f'{task}-[0-9]*' if task else '*'}.log"


class _Reader:
    """It reads one job's logs, and remembers how far it has come."""

    def __init__(self, volume: FileService, folder: str, pattern: str, tail: int | None, redraws: bool) -> None:
        self._volume, self._redraws = volume, redraws
        self._offsets: dict[str, int] = {}
        self._question = {"folder": folder, "offsets": self._offsets, "pattern": pattern, "tail": tail}
        self._unfinished: dict[str, bytes] = {}
        self._cut: dict[str, bool] = {}

    def news(self, ask: Ask) -> Iterator[LogLine]:
        while True:
            reply = ask(partial(self._volume.ask, "POST /logs", self._question))
            for chunk in reply["chunks"]:
                yield from self._lines(chunk)
            if not reply["more"]:
                break
        self._question["tail"] = None

    def _lines(self, chunk: Json) -> Iterator[LogLine]:
        log = chunk["log"]
        self._offsets[log], self._cut[log] = chunk["offset"], chunk.get("cut", False)
        *lines, rest = (self._unfinished.pop(log, b"") + chunk["data"].encode("latin-1")).split(b"\n")
        yield from (_line(log, line) for line in lines)
        drawn, is_bar, drawing = rest.rpartition(b"\r")
        if len(drawing) >= MAX_LINE_BYTES:
            yield _line(log, rest)
        elif rest:
            self._unfinished[log] = _last_state(drawn) + is_bar + drawing
            if self._redraws and is_bar and chunk["data"]:
                yield _line(log, rest, Redraw)

    def ending(self) -> Iterator[LogLine]:
        yield from (_line(log, line) for log, line in self._unfinished.items())
        yield from (_line(log, CUT_SHORT) for log in self._cut if self._cut[log])
        self._unfinished, self._cut = {}, {}


def read_logs(
    volume: FileService,
    folder: str,
    pattern: str,
    tail: int | None,
    more_to_come: Callable[[], bool],
    redraws: bool = False,
) -> Iterator[LogLine]:
    reader = _Reader(volume, folder, pattern, tail, redraws)
    # A cluster that is down from the start is reported at once.
    ask: Ask = call
    while True:
        # This is asked before reading, so that the last read comes after the last write.
        following = ask(more_to_come)
        yield from reader.news(ask)
        if not following:
            break
        ask = retry_through_outage
        time.sleep(POLL_SECONDS)
    yield from reader.ending()


def read_element_logs(
    volume: FileService,
    chosen: Elements,
    pattern: str,
    tail: int | None,
    latest: Callable[[], Elements] | None,
    redraws: bool,
) -> Iterator[LogLine]:
    """With `latest`, follow the elements until all are at rest. One that has ended is not read again."""
    readers: dict[int, _Reader] = {}
    attempts_read: dict[int, int] = {}
    ask: Ask = call
    while True:
        following = latest and not chosen.is_at_rest
        for index, state in chosen.states.items():
            if state.attempts > attempts_read.get(index, 0):
                reader = readers.setdefault(index, _Reader(volume, chosen.folder(index), pattern, tail, redraws))
                is_last = not (following and state.has_job)
                for line in chain(reader.news(ask), reader.ending() if is_last else ()):
                    yield replace(line, task=f"{index}/{line.task}")
                attempts_read[index] = state.attempts if is_last else 0
        if not (latest and following):
            return
        time.sleep(POLL_SECONDS)
        ask, tail, chosen = retry_through_outage, None, retry_through_outage(latest)
