"""Runs the commands that the job's tasks ask for. Each connection has a process of its own."""

import hmac
import json
import os
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jobkit.model import frames
from jobkit_platform.supervisor.environment import task_environment
from jobkit_platform.supervisor.lease import Lease
from jobkit_platform.supervisor.settings import Settings, helper_command
from jobkit_platform.supervisor.shell import shell_of

from . import wire

REQUEST_SECONDS, MAX_REQUEST_BYTES, POLL_SECONDS = 30, 16 << 20, 0.05
MAX_LAST_READS = 64
# A caller's variables are passed on, apart from those that say which task this is.
OWN_VARIABLES = (
    *("HOSTNAME", "JOBKIT_ROLE", "JOBKIT_INDEX", "JOBKIT_POD_IP", "JOBKIT_LEASE"),
    *("NVIDIA_VISIBLE_DEVICES", "PYTHONUSERBASE"),
)


def start(settings: Settings) -> None:
    """The port is open when this returns, so a peer that has seen this task's lease can call at once."""
    wire.token(settings)
    with socket.create_server((settings.address, wire.PORT), backlog=1024) as listener:
        command = helper_command("serve", str(listener.fileno()))
        subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[listener.fileno()])


def serve(settings: Settings, container: dict[str, str], descriptor: int) -> int:
    listener, token = socket.socket(fileno=descriptor), wire.token(settings)
    listener.set_inheritable(False)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as line:
            if not os.fork():
                try:
                    listener.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    Session(settings, line).run(token, container)
                finally:
                    os._exit(0)


class Session:
    def __init__(self, settings: Settings, line: socket.socket) -> None:
        self._settings, self._line, self._parser = settings, line, frames.Parser()
        self._ranks: dict[int, subprocess.Popen[bytes]] = {}
        self._selector = selectors.DefaultSelector()
        # This holds the input that each rank has yet to take.
        self._input: dict[int, bytearray] = {}
        self._input_has_ended = False

    def run(self, token: str, container: dict[str, str]) -> None:
        self._line.settimeout(REQUEST_SECONDS)
        received, first = 0, list[tuple[bytes, bytes]]()
        while not first and (data := self._line.recv(wire.CHUNK_BYTES)) and received < MAX_REQUEST_BYTES:
            received, first = received + len(data), list(self._parser.feed(data))
        request = json.loads(first[0][1])
        if not hmac.compare_digest(request["token"].encode(), token.encode()):
            return
        self._line.settimeout(None)
        self._line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(self._line, selectors.EVENT_READ)
        self._wait_for_the_task()
        own = task_environment(container, self._settings)
        for rank, variables in request["ranks"].items():
            self._start(int(rank), request, own, variables)
        self._obey(iter(first[1:]))
        while self._ranks:
            self._relay()

    def _wait_for_the_task(self) -> None:
        """Its code, its packages and its peers' names are in place once its own command has started."""
        while not Lease(self._settings).has_marked("started"):
            time.sleep(POLL_SECONDS)

    def _start(self, rank: int, request: dict[str, Any], own: dict[str, str], variables: dict[str, str]) -> None:
        given = own if request["variables"] is None else request["variables"]
        environment = given | {name: own[name] for name in own.keys() & OWN_VARIABLES} | variables
        command = request["command"]
        command = [*shell_of(environment), "-c", command] if isinstance(command, str) else command
        folder = request["folder"] if os.path.isdir(request["folder"]) else self._settings.working_dir
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            child = subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True, bufsize=0, **pipes)
        except OSError as error:
            self._send(frames.pack(wire.DATA, wire.SOURCE.pack(rank, 2) + f"{command[0]}: {error.strerror}\n".encode()))
            return self._send(frames.pack(wire.EXIT, wire.SOURCE.pack(rank, error.errno or 1)))
        self._ranks[rank], self._input[rank] = child, bytearray()
        for number, pipe in enumerate((child.stdin, child.stdout, child.stderr)):
            assert pipe
            os.set_blocking(pipe.fileno(), False)
            if number:
                self._selector.register(pipe, selectors.EVENT_READ, (rank, number))
        return None

    def _send(self, frame: bytes) -> None:
        with suppress(OSError):
            self._line.sendall(frame)

    def _signal(self, number: int) -> None:
        """In a halt, the supervisor signals the ranks, and nobody may cut their saves short."""
        if not Lease(self._settings).is_halting():
            for child in self._ranks.values():
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, number)

    def _obey(self, received: Iterator[tuple[bytes, bytes]]) -> None:
        for kind, payload in received:
            if kind == wire.SIGNAL:
                self._signal(int(payload))
            elif kind == wire.DATA:
                self._input_has_ended |= not payload
                for waiting in self._input.values():
                    waiting += payload

    def _relay(self) -> None:
        self._feed()
        for key, _ in self._selector.select(POLL_SECONDS):
            if key.fileobj is not self._line:
                self._pass_on(key)
                continue
            data = b""
            with suppress(OSError):
                data = self._line.recv(wire.CHUNK_BYTES)
            self._obey(self._parser.feed(data))
            if not data:
                self._selector.unregister(self._line)
                self._signal(signal.SIGKILL)
        for rank, child in list(self._ranks.items()):
            if (code := child.poll()) is not None:
                # A program in the background may keep the pipes open, so their end is not waited for.
                for key in [key for key in self._selector.get_map().values() if key.data and key.data[0] == rank]:
                    for _ in range(MAX_LAST_READS):
                        if not self._pass_on(key):
                            break
                del self._ranks[rank]
                self._input.pop(rank, None)
                self._send(frames.pack(wire.EXIT, wire.SOURCE.pack(rank, code)))

    def _pass_on(self, key: selectors.SelectorKey) -> bool:
        """Return whether there was any output."""
        try:
            data = os.read(key.fd, wire.CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._send(frames.pack(wire.DATA, wire.SOURCE.pack(*key.data) + data))
        else:
            self._selector.unregister(key.fileobj)
        return bool(data)

    def _feed(self) -> None:
        for rank, waiting in list(self._input.items()):
            stdin = self._ranks[rank].stdin
            assert stdin
            try:
                del waiting[: os.write(stdin.fileno(), waiting) if waiting else 0]
                is_over = self._input_has_ended and not waiting
            except BlockingIOError:
                is_over = False
            except OSError:
                is_over = True
            if is_over:
                stdin.close()
                del self._input[rank]
