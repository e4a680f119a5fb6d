"""Terminals, pipes and processes, for programs that serve a person."""

import asyncio
import fcntl
import os
import socket
import struct
import termios
import threading
from collections.abc import Callable
from contextlib import suppress

CHUNK_BYTES = 1 << 16


def resize(terminal: int, columns: int, rows: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


async def start_on_terminal(
    command: list[str], environment: dict[str, str], columns: int, rows: int
) -> tuple[asyncio.subprocess.Process, int]:
    """Return the process, and our end of its terminal."""
    ours, theirs = os.openpty()
    try:
        resize(ours, columns, rows)
        child = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
    finally:
        os.close(theirs)
    os.set_blocking(ours, False)
    return child, ours


async def _ready(descriptor: int, add: Callable[..., object], remove: Callable[[int], object]) -> None:
    ready = asyncio.Event()
    add(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        remove(descriptor)


def read_now(descriptor: int) -> bytes:
    """Return nothing at the end, which a terminal reports as an error, or if nothing is waiting."""
    with suppress(OSError):
        return os.read(descriptor, CHUNK_BYTES)
    return b""


async def read(descriptor: int) -> bytes:
    """Wait for data, and return nothing at the end."""
    loop = asyncio.get_running_loop()
    while True:
        await _ready(descriptor, loop.add_reader, loop.remove_reader)
        try:
            return os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            continue
        except OSError:
            return b""


async def write(descriptor: int, data: bytes) -> None:
    loop = asyncio.get_running_loop()
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            await _ready(descriptor, loop.add_writer, loop.remove_writer)


def relay(line: socket.socket) -> None:
    """Join this process's standard streams to a socket, until the socket's other end closes."""

    def send() -> None:
        with suppress(OSError):
            while data := os.read(0, CHUNK_BYTES):
                line.sendall(data)
            line.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    with suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := line.recv(CHUNK_BYTES):
            output.write(data)
            output.flush()
