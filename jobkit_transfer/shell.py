"""Joins this process's terminal to the shell that a job keeps, and joins it again when the connection drops."""

import json
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack, nullcontext, suppress

from jobkit.api import OUTAGE_SECONDS, retry_through_outage
from jobkit.errors import Conflict, JobkitError, Unavailable
from jobkit.model import frames
from jobkit.model.job import Job
from jobkit.model.status import Phase
from jobkit_transfer import tasks
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.terminal import Pipe, is_on_terminal, raw_terminal

PING_SECONDS, SILENCE_SECONDS = 10, 35
CHUNK_BYTES = 1 << 15


class Attachment:
    def __init__(self, client: JobClient, job: Job) -> None:
        self._client, self._job = client, job
        # These say which shell has been shown, and how much of its output.
        self._session, self._offset = "", 0
        # All input is kept, since only the keeper can say how much of it arrived before a connection dropped.
        self._name, self._typed, self._sent = os.urandom(8).hex(), bytearray(), 0
        self._news, self._has_ended = threading.Event(), False
        self._heard = time.monotonic()

    def run(self) -> int:
        """Return the shell's exit code."""
        threading.Thread(target=self._read_input, daemon=True).start()
        while True:
            began = time.monotonic()
            with suppress(Unavailable, Conflict):
                if (code := self._converse()) is not None:
                    return code
            if time.monotonic() > self._heard + OUTAGE_SECONDS:
                raise Unavailable(f"{self._job.name} cannot be reached. The same command returns to it.")
            if self._heard > began:
                self._client.progress.note("\nThe connection has ended. Returning to the shell; Ctrl-C leaves it be.")
            time.sleep(1)
            self._wait_until_it_runs()

    def _wait_until_it_runs(self) -> None:
        job = retry_through_outage(lambda: self._client.get(self._job.name))
        if job.phase != Phase.RUNNING:
            job = self._client.until(job, lambda job: job.is_at_rest or job.phase == Phase.RUNNING)
            self._heard = time.monotonic()
        if job.is_at_rest or job.uid != self._job.uid:
            raise JobkitError(f"The shell of {job.name} has gone. {job.status.message or f'The job is {job.phase}.'}")
        self._job = job

    def _read_input(self) -> None:
        is_typed = os.isatty(0)
        with suppress(OSError):
            while data := os.read(0, CHUNK_BYTES):
                self._typed += data
                self._news.set()
        if not is_typed:  # A terminal that has gone is a dropped connection, and must not end the shell.
            self._has_ended = True
            self._news.set()

    def _converse(self) -> int | None:
        pod = tasks.running_pod(self._client.api, self._job, None)
        columns, rows = shutil.get_terminal_size()
        hello = {"session": self._session, "offset": self._offset, "columns": columns, "rows": rows}
        hello |= {"client": self._name, "typed": self._sent, "term": os.environ.get("TERM", "dumb")}
        parser, over = frames.Parser(), threading.Event()
        with Pipe(self._client.api, pod, "attach", SILENCE_SECONDS) as pipe, ExitStack() as modes:
            pipe.send(frames.pack(frames.HELLO, json.dumps(hello).encode()))
            modes.callback(over.set)
            for kind, payload in (frame for data in pipe.output() for frame in parser.feed(data)):
                self._heard = time.monotonic()
                if kind == frames.HELLO:  # Until now, Ctrl-C has been for this program.
                    self._session, self._offset, typed = map(json.loads(payload).get, ("session", "offset", "typed"))
                    modes.enter_context(raw_terminal(self._news.set) if is_on_terminal() else nullcontext())
                    threading.Thread(target=self._send, args=(pipe, typed, over), daemon=True).start()
                elif kind == frames.DATA:
                    sys.stdout.buffer.write(payload)
                    sys.stdout.flush()
                    self._offset += len(payload)
                elif kind == frames.EXIT:
                    with suppress(Unavailable):
                        pipe.send(frames.pack(frames.EXIT))
                    return int(json.loads(payload))
        return None

    def _send(self, pipe: Pipe, sent: int, over: threading.Event) -> None:
        pinged, size = time.monotonic(), None
        with suppress(Unavailable):
            while not over.is_set():
                self._news.clear()
                if size != (size := shutil.get_terminal_size()):
                    pipe.send(frames.pack(frames.RESIZE, json.dumps(list(size)).encode()))
                if time.monotonic() > pinged + PING_SECONDS:
                    pipe.send(frames.pack(frames.PING))
                    pinged = time.monotonic()
                has_ended = self._has_ended
                if data := bytes(self._typed[sent : sent + CHUNK_BYTES]):
                    pipe.send(frames.pack(frames.DATA, data))
                    self._sent = sent = sent + len(data)
                else:
                    if has_ended:
                        pipe.send(frames.pack(frames.END))
                    self._news.wait(1)
