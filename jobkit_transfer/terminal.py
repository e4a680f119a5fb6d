"""Connects this process's standard streams to a command in a pod."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import Self
from urllib.parse import urlencode

from kubernetes.stream import ws_client
from websocket import WebSocketException

from jobkit.api import READ_SECONDS, Api
from jobkit.errors import JobkitError, Unavailable
from jobkit.model import Json
from jobkit.model.volume import SUPERVISOR
from jobkit_transfer.duplex import allow_two_threads


def is_on_terminal() -> bool:
    return os.name == "posix" and os.isatty(0) and os.isatty(1)


@contextmanager
def raw_terminal(resize: Callable[[], None]) -> Iterator[None]:
    """Pass every key on as it is typed. `resize` is called now, and whenever the window changes."""
    import termios  # Windows does not have this module.
    import tty

    settings, handler = termios.tcgetattr(0), signal.signal(signal.SIGWINCH, lambda *_: resize())
    try:
        tty.setraw(0, termios.TCSANOW)
        resize()
        yield
    finally:
        with suppress(termios.error):  # The terminal may have gone.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)
        signal.signal(signal.SIGWINCH, handler)


def _send_size(session: ws_client.WSClient) -> None:
    width, height = shutil.get_terminal_size()
    session.write_channel(ws_client.RESIZE_CHANNEL, json.dumps({"Width": width, "Height": height}).encode())


def _forward_input(session: ws_client.WSClient) -> None:
    with suppress(OSError, WebSocketException):
        while data := os.read(0, 1 << 15):
            session.write_stdin(data)
        session.close_channel(ws_client.STDIN_CHANNEL)


def _connect(api: Api, pod: str, options: dict[str, object]) -> ws_client.WSClient:
    path = f"{api.namespace_path}/pods/{pod}/exec?{urlencode(options, doseq=True)}"
    url = ws_client.get_websocket_url(api.configuration.host + path)
    session = ws_client.WSClient(api.configuration, url, api.authorization(), capture_all=False, binary=True)
    allow_two_threads(session.sock)
    return session


class Pipe:
    """The standard streams of one of the supervisor's helpers in a task, as bytes. Its errors go to ours."""

    def __init__(self, api: Api, pod: Json, helper: str, silence_seconds: float | None = None) -> None:
        self._pod, container = pod["metadata"]["name"], pod["spec"]["containers"][0]["name"]
        options = {"container": container, "command": [*SUPERVISOR, helper], "stdin": 1, "stdout": 1, "stderr": 1}
        with self._translating():
            self._session = _connect(api, self._pod, options)
        self._session.sock.settimeout(silence_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.sock.shutdown()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (WebSocketException, OSError) as error:
            cause = str(error).partition(" -+-")[0][:200]
            raise Unavailable(f"The connection to {self._pod} failed: {cause}") from error

    def send(self, data: bytes) -> None:
        with self._translating():
            self._session.write_stdin(data)

    def end_input(self) -> None:
        with self._translating():
            self._session.close_channel(ws_client.STDIN_CHANNEL)

    def output(self) -> Iterator[bytes]:
        while True:
            with self._translating():
                frame = self._session.sock.recv()
            if not frame or (frame[0] == ws_client.ERROR_CHANNEL and len(frame) > 1):
                return
            if frame[0] == ws_client.STDOUT_CHANNEL:
                yield frame[1:]
            elif frame[0] == ws_client.STDERR_CHANNEL:
                sys.stderr.buffer.write(frame[1:])
                sys.stderr.flush()


def output_of(api: Api, pod: str, container: str, command: list[str]) -> str:
    output, deadline = b"", time.monotonic() + READ_SECONDS
    try:
        with closing(_connect(api, pod, {"container": container, "command": command, "stdout": 1})) as session:
            while session.is_open() and time.monotonic() < deadline:
                session.update(timeout=1)
                output += session.read_channel(ws_client.STDOUT_CHANNEL) or b""
    except (WebSocketException, OSError) as error:
        raise Unavailable(f"The connection to {pod} failed: {str(error)[:200]}") from error
    return os.fsdecode(output)


def run_in_pod(api: Api, pod: str, container: str, command: list[str]) -> int:
    on_terminal = is_on_terminal()
    options = {"container": container, "command": command, "stdin": 1, "stdout": 1, "stderr": int(not on_terminal)}
    try:
        session = _connect(api, pod, {**options, "tty": int(on_terminal)})
        threading.Thread(target=_forward_input, args=(session,), daemon=True).start()
        with raw_terminal(partial(_send_size, session)) if on_terminal else nullcontext():
            ending = b""
            while session.is_open():
                session.update(timeout=None)
                for channel, stream in ((ws_client.STDOUT_CHANNEL, sys.stdout), (ws_client.STDERR_CHANNEL, sys.stderr)):
                    stream.buffer.write(session.read_channel(channel) or b"")
                    stream.flush()
                ending += session.read_channel(ws_client.ERROR_CHANNEL) or b""
    except (WebSocketException, ConnectionError, TimeoutError) as error:
        raise Unavailable(f"The connection to {pod} failed: {str(error)[:200]}") from error
    return _exit_code(json.loads(ending or '{"message": "the connection was lost"}'))


def _exit_code(status: dict[str, object]) -> int:
    match status:
        case {"status": "Success"}:
            return 0
        case {"reason": "NonZeroExitCode", "details": {"causes": [{"message": str(code)}, *_]}}:
            return int(code)
    raise JobkitError(f"The command did not finish: {status.get('message')}")
