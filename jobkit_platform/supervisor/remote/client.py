"""Starts ranks in the job's tasks, and follows them to their end."""

import json
import os
import selectors
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jobkit.model import frames
from jobkit_platform.supervisor.lease import Lease
from jobkit_platform.supervisor.settings import Settings

from . import wire

# A rank whose task has gone ends with this code, as it would under ssh.
LOST = 255
HALT_SECONDS = 30
# These options of ssh's take a value.
SSH_OPTIONS = "BbcDEeFIiJLlmOoPpQRSWw"


class Output(NamedTuple):
    rank: int
    stream: int
    data: bytes


class Ended(NamedTuple):
    rank: int
    # This is minus the signal, if one killed it.
    code: int


class Step:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._selector = settings, selectors.DefaultSelector()
        self._lines: list[socket.socket] = []
        # A signal's handler may send while the main thread does.
        self._sending = threading.RLock()

    def start(
        self,
        host: str,
        command: list[str] | str,
        ranks: dict[int, dict[str, str]],
        variables: dict[str, str] | None,
        folder: str,
    ) -> None:
        """Text is a line for a shell. Without `variables`, the ranks get those of their own task."""
        address = Lease(self._settings).addresses().get(host.partition(".")[0], host)
        line = socket.create_connection((address, wire.PORT))
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request = {"command": command, "ranks": ranks, "variables": variables, "folder": folder}
        line.sendall(frames.pack(wire.REQUEST, json.dumps(request | {"token": wire.token(self._settings)}).encode()))
        self._lines.append(line)
        self._selector.register(line, selectors.EVENT_READ, (frames.Parser(), set(ranks)))

    def _tell_all(self, frame: bytes) -> None:
        with self._sending:
            for line in self._lines:
                with suppress(OSError):
                    line.sendall(frame)

    def signal(self, number: int) -> None:
        self._tell_all(frames.pack(wire.SIGNAL, str(number).encode()))

    def pass_input(self, source: int) -> None:
        def pump() -> None:
            with suppress(OSError):
                while data := os.read(source, wire.CHUNK_BYTES):
                    self._tell_all(frames.pack(wire.DATA, data))
            self._tell_all(frames.pack(wire.DATA))

        threading.Thread(target=pump, daemon=True).start()

    def events(self) -> Iterator[Output | Ended]:
        while self._selector.get_map():
            for key, _ in self._selector.select():
                (parser, running), data = key.data, b""
                with suppress(OSError):
                    data = os.read(key.fd, wire.CHUNK_BYTES)
                for kind, payload in parser.feed(data):
                    rank, number = wire.SOURCE.unpack_from(payload)
                    if kind == wire.EXIT:
                        running.discard(rank)
                    yield (
                        Ended(rank, number) if kind == wire.EXIT else Output(rank, number, payload[wire.SOURCE.size :])
                    )
                if not data or not running:
                    self._selector.unregister(key.fileobj)
                    yield from (Ended(rank, LOST) for rank in running)

    def is_halting(self) -> bool:
        return Lease(self._settings).is_halting()

    def wait_if_halting(self) -> None:
        """Ranks elsewhere may hear of a halt first. The caller must not take their end for the end of their work."""
        lease, deadline = Lease(self._settings), time.monotonic() + HALT_SECONDS
        while lease.is_halting() and not lease.has_marked("halting") and time.monotonic() < deadline:
            time.sleep(0.05)


def remote_shell(settings: Settings, words: list[str]) -> int:
    """Take ssh's place for mpirun: [OPTIONS] HOST [OPTIONS] COMMAND. The options are skipped."""
    host = ""
    while words and (not host or words[0].startswith("-")):
        if not (word := words.pop(0)).startswith("-"):
            host = word.rpartition("@")[2]
        elif word[-1] in SSH_OPTIONS and len(word) == 2:
            del words[:1]
    step, code = Step(settings), LOST
    try:
        step.start(host, " ".join(words), {0: {}}, None, "")
    except OSError as error:
        print(f"jobkit: cannot start a command on {host}: {error}", file=sys.stderr)
        return LOST
    step.pass_input(0)
    for event in step.events():
        if isinstance(event, Output):
            with suppress(OSError), open(event.stream, "wb", closefd=False) as stream:
                stream.write(event.data)
        else:
            code = event.code if event.code >= 0 else 128 - event.code
    return code
