"""Reads whole lines from the logs that tasks keep on the volume."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

from jobkit.api import retry_through_outage
from jobkit.errors import NotFound
from jobkit.model.job import Job
from jobkit_transfer.file_service import FileService

POLL_SECONDS = 0.5
MAX_LINE_BYTES = 1 << 20
CUT_SHORT = b"jobkit: the end of this log is missing, because the volume was full"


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


def read_logs(
    volume: FileService,
    folder: str,
    pattern: str,
    tail: int | None,
    more_to_come: Callable[[], bool],
    redraws: bool = False,
) -> Iterator[LogLine]:
    offsets: dict[str, int] = {}
    unfinished: dict[str, bytes] = {}
    cut: dict[str, bool] = {}
    ask: Callable[[Callable[[], Any]], Any] = call
    while True:
        # This is asked before reading, so that the last read comes after the last write.
        following = ask(more_to_come)
        question = {"folder": folder, "offsets": offsets, "pattern": pattern, "tail": tail}
        reply = ask(partial(volume.ask, "POST /logs", question))
        if following:  # A cluster that is down from the start is reported at once.
            ask = retry_through_outage
        for chunk in reply["chunks"]:
            log = chunk["log"]
            offsets[log], cut[log] = chunk["offset"], chunk.get("cut", False)
            *lines, rest = (unfinished.pop(log, b"") + chunk["data"].encode("latin-1")).split(b"\n")
            yield from (_line(log, line) for line in lines)
            drawn, is_bar, drawing = rest.rpartition(b"\r")
            if len(drawing) >= MAX_LINE_BYTES:
                yield _line(log, rest)
            elif rest:
                unfinished[log] = _last_state(drawn) + is_bar + drawing
                if redraws and is_bar and chunk["data"]:
                    yield _line(log, rest, Redraw)
        if not reply["more"]:
            if not following:
                break
            tail = None
            time.sleep(POLL_SECONDS)
    yield from (_line(log, line) for log, line in unfinished.items())
    yield from (_line(log, CUT_SHORT) for log in cut if cut[log])
