"""Keeps the terminal of `jobkit shell`, and its recent output, while clients come and go.

Nothing that is typed or shown reaches the job's log, where a secret would come to rest.
"""

import asyncio
import json
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from jobkit.model import frames
from jobkit_platform.common.portable import nfs
from jobkit_platform.supervisor.shell import shell_of

from . import streams

# The name is in the pod's own network, and needs no folder to write in.
ADDRESS = "\0jobkit-shell"
KEPT_BYTES, REPLAYED_BYTES = 8 << 20, 64 << 10
# A client that takes no output for this long no longer holds the shell's programs up.
PATIENCE_SECONDS, START_SECONDS = 10, 600


class Keeper:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment, self._session = environment, os.urandom(8).hex()
        self._terminal = self._shell = self._told_of_the_end = -1
        self._first_hello: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()
        self._started, self._typing = asyncio.Event(), asyncio.Lock()
        # `_end` counts all the output that there has been, and `_output` is the last of it.
        self._output, self._end = bytearray(), 0
        self._exit_code: int | None = None
        self._exit_has_arrived = False
        # This holds how far each client has come.
        self._clients: dict[asyncio.StreamWriter, int] = {}
        # These hold, by each client's name, its latest connection and how much of its input has been taken.
        self._connections: dict[str, asyncio.StreamWriter] = {}
        self._typed: dict[str, int] = {}
        self._changed = asyncio.Condition()

    async def run(self) -> int:
        server = await asyncio.start_unix_server(self._serve, ADDRESS)
        # The shell starts with the first client, whose kind of terminal it must know.
        hello = await self._first_hello
        environment = self._environment | {"TERM": hello["term"]}
        shell, self._terminal = await streams.start_on_terminal(
            shell_of(environment), environment, int(hello["columns"]), int(hello["rows"])
        )
        self._shell = shell.pid
        self._started.set()
        collecting = asyncio.create_task(self._collect())
        code = await shell.wait()
        collecting.cancel()
        # A program in the background may keep the terminal open, so its end is not waited for.
        for _ in range(KEPT_BYTES // streams.CHUNK_BYTES):
            self._keep(streams.read_now(self._terminal))
        self._exit_code = code if code >= 0 else 128 - code
        async with self._changed:
            self._changed.notify_all()
            # A client whose connection drops just now comes back for the last output and the exit code.
            with suppress(TimeoutError):
                all_know = self._changed.wait_for(lambda: self._exit_has_arrived and not self._clients)
                await asyncio.wait_for(all_know, PATIENCE_SECONDS)
        server.close()
        return self._exit_code

    def _keep(self, data: bytes) -> None:
        self._output += data
        self._end += len(data)
        del self._output[:-KEPT_BYTES]

    async def _collect(self) -> None:
        def none_is_far_behind() -> bool:
            return all(self._end - sent < KEPT_BYTES // 2 for sent in self._clients.values())

        while data := await streams.read(self._terminal):
            self._keep(data)
            async with self._changed:
                self._changed.notify_all()
                await self._changed.wait_for(none_is_far_behind)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        parser, sending, client = frames.Parser(), None, ""
        try:
            while data := await reader.read(streams.CHUNK_BYTES):
                for kind, payload in parser.feed(data):
                    if kind == frames.HELLO:
                        client = (hello := json.loads(payload))["client"]
                        await self._greet(writer, hello)
                        sending = asyncio.create_task(self._send(writer))
                    elif self._connections.get(client) is writer:  # The client repeats what an older one still holds.
                        self._typed[client] += len(payload) * (kind == frames.DATA)
                        await self._obey(writer, kind, payload)
        except OSError:
            pass
        finally:
            if sending:
                sending.cancel()
            await self._drop(writer)

    async def _greet(self, writer: asyncio.StreamWriter, hello: dict[str, str]) -> None:
        if not self._first_hello.done():
            self._first_hello.set_result(hello)
        await self._started.wait()
        oldest = self._end - len(self._output)
        if hello["session"] == self._session:
            start = max(oldest, int(hello["offset"]))
        elif len(self._output) > REPLAYED_BYTES:
            start = oldest + self._output.find(b"\n", -REPLAYED_BYTES) + 1
        else:
            start = oldest
        self._clients[writer], self._connections[hello["client"]] = start, writer
        # What was typed for an earlier shell of the job is not typed again for this one.
        typed = self._typed.setdefault(hello["client"], int(hello["typed"]))
        answer = {"session": self._session, "offset": start, "typed": typed}
        writer.write(frames.pack(frames.HELLO, json.dumps(answer).encode()))
        streams.resize(self._terminal, int(hello["columns"]), int(hello["rows"]))
        with suppress(OSError):  # An editor then draws its screen again.
            if (foreground := os.tcgetpgrp(self._terminal)) > 0 and self._end:
                os.killpg(foreground, signal.SIGWINCH)

    async def _obey(self, writer: asyncio.StreamWriter, kind: bytes, payload: bytes) -> None:
        if kind == frames.PING:
            writer.write(frames.pack(frames.PING))
        elif kind == frames.EXIT:
            self._exit_has_arrived = True
        elif kind == frames.RESIZE:
            streams.resize(self._terminal, *json.loads(payload))
        elif kind == frames.DATA:
            async with self._typing:
                with suppress(OSError):  # The shell has ended, and the client is about to hear of that.
                    await streams.write(self._terminal, payload)
        elif kind == frames.END:
            with suppress(OSError):
                # Ctrl-D is lost if it comes as the terminal changes modes, and it ends only one reader's input.
                if (reader := os.tcgetpgrp(self._terminal)) == self._shell or reader != self._told_of_the_end:
                    self._told_of_the_end = reader
                    await streams.write(self._terminal, b"\x04")

    async def _send(self, writer: asyncio.StreamWriter) -> None:
        def has_news() -> bool:
            return self._clients[writer] < self._end or self._exit_code is not None

        try:
            while True:
                async with self._changed:
                    self._changed.notify_all()
                    await self._changed.wait_for(has_news)
                if not (behind := min(self._end - self._clients[writer], len(self._output))):
                    return writer.write(frames.pack(frames.EXIT, json.dumps(self._exit_code).encode()))
                start = len(self._output) - behind
                data = self._output[start : start + streams.CHUNK_BYTES]
                self._clients[writer] = self._end - behind + len(data)
                writer.write(frames.pack(frames.DATA, bytes(data)))
                await asyncio.wait_for(writer.drain(), PATIENCE_SECONDS)
        except OSError:
            await self._drop(writer)

    async def _drop(self, writer: asyncio.StreamWriter) -> None:
        writer.transport.abort()
        async with self._changed:
            self._clients.pop(writer, None)
            self._changed.notify_all()


def keep(environment: dict[str, str]) -> int:
    """The job succeeds however its shell ends. The shell's own exit code is for the client."""

    async def run() -> int:
        return await Keeper(environment).run()

    with suppress(OSError, KeyError):
        nfs.make_folders(Path(environment["HOME"]))
    print(f"jobkit: the shell ended with code {asyncio.run(run())}", flush=True)
    return 0


def attach() -> int:
    """Join this process's streams to the keeper, which starts only once the task's code and packages are in place."""
    deadline = time.monotonic() + START_SECONDS
    with socket.socket(socket.AF_UNIX) as line:
        while line.connect_ex(ADDRESS):
            if time.monotonic() > deadline:
                return 1
            os.write(1, frames.pack(frames.PING))
            time.sleep(0.2)
        streams.relay(line)
    return 0
