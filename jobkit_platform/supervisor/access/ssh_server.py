"""Serves one SSH connection on this process's standard streams. It opens no port, and needs nothing from the image.

The API server has already checked who is calling, so no key or password is asked for. Unlike sshd and Dropbear,
AsyncSSH needs no account for the task's uid, no shell in /etc/shells, and no folder to write in.
"""

import asyncio
import base64
import os
import shlex
import shutil
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from functools import partial

import asyncssh

from jobkit_platform.supervisor.settings import own_program
from jobkit_platform.supervisor.shell import shell_of

from . import streams

Process = asyncssh.SSHServerProcess[bytes]
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Server(asyncssh.SSHServer):
    def begin_auth(self, username: str) -> bool:
        return False

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        return True

    def unix_connection_requested(self, dest_path: str) -> bool:
        return True

    def server_requested(self, listen_host: str, listen_port: int) -> bool:
        """A port that leads back to the user's machine is for the task alone."""
        return listen_host in LOOPBACK


class Files(asyncssh.SFTPServer):
    def exit(self) -> None:
        """Without an exit status, scp reports a finished copy as failed."""
        with suppress(OSError):
            self.channel.exit(0)


def _command(process: Process, environment: dict[str, str]) -> list[str]:
    shell, line = shell_of(environment), process.command
    if line and line.startswith("rsync --server") and not shutil.which("rsync", path=environment.get("PATH")):
        line = f"LD_PRELOAD= {shlex.join(own_program('rsync'))}{line.removeprefix('rsync')}"
    return [*shell, "-c", line] if line else shell


async def _pass_input(process: Process, child: asyncio.subprocess.Process, target: int, is_terminal: bool) -> None:
    with suppress(OSError, asyncssh.Error):
        while True:
            try:
                if not (data := await process.stdin.read(streams.CHUNK_BYTES)):
                    break
                await streams.write(target, data)
            except asyncssh.TerminalSizeChanged as size:
                if is_terminal:
                    streams.resize(target, size.width, size.height)
            except asyncssh.SignalReceived as asked:
                os.killpg(child.pid, signal.Signals.__members__.get(f"SIG{asked.signal}", signal.SIGTERM))
            except asyncssh.BreakReceived:
                continue


async def _pass_output(source: int, target: "asyncssh.SSHWriter[bytes]") -> None:
    with suppress(OSError, asyncssh.Error):
        while data := await streams.read(source):
            target.write(data)
            await target.drain()


async def _on_terminal(process: Process, environment: dict[str, str]) -> int:
    environment = environment | {"TERM": process.term_type or "dumb"}
    child, terminal = await streams.start_on_terminal(
        _command(process, environment), environment, *process.term_size[:2]
    )
    pumps = [
        asyncio.create_task(_pass_input(process, child, terminal, True)),
        asyncio.create_task(_pass_output(terminal, process.stdout)),
    ]
    try:
        ends = [asyncio.create_task(child.wait()), asyncio.create_task(process.wait_closed())]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        # A program in the background may keep the terminal open, so its end is not waited for.
        with suppress(OSError):
            process.stdout.write(b"".join(streams.read_now(terminal) for _ in range(32)))
    finally:
        for pump in pumps:
            pump.cancel()
        await asyncio.wait(pumps)
        os.close(terminal)
    return await child.wait()


async def _on_pipes(process: Process, environment: dict[str, str]) -> int:
    (stdin, to_input), (from_output, stdout), (from_errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    try:
        child = await asyncio.create_subprocess_exec(
            *_command(process, environment),
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    finally:
        for theirs in (stdin, stdout, stderr):
            os.close(theirs)
    pumps = {
        to_input: _pass_input(process, child, to_input, False),
        from_output: _pass_output(from_output, process.stdout),
        from_errors: _pass_output(from_errors, process.stderr),
    }
    tasks = {}
    for ours, pump in pumps.items():
        os.set_blocking(ours, False)
        tasks[ours] = asyncio.create_task(pump)
        tasks[ours].add_done_callback(partial(lambda descriptor, _: os.close(descriptor), ours))
    await asyncio.wait([tasks[from_output], tasks[from_errors]])
    code = await child.wait()
    tasks[to_input].cancel()
    return code


async def _run(environment: dict[str, str], process: Process) -> None:
    environment = environment | dict(process.env)
    if agent := process.channel.get_agent_path():
        environment["SSH_AUTH_SOCK"] = agent
    try:
        code = await (_on_pipes if process.term_type is None else _on_terminal)(process, environment)
    except OSError as error:
        process.stderr.write(f"jobkit: cannot start a shell: {error}\n".encode())
        code = 126
    process.exit(code if code >= 0 else 128 - code)


def _with_a_home(environment: dict[str, str]) -> dict[str, str]:
    """An editor installs its server in the home folder, which a uid without an account does not have."""
    if not os.access(environment.get("HOME", ""), os.W_OK):
        with suppress(OSError):
            os.makedirs(home := os.path.join(tempfile.gettempdir(), f"jobkit-home-{os.getuid()}"), exist_ok=True)
            return environment | {"HOME": home}
    return environment


def serve(environment: dict[str, str]) -> int:
    """The client's first line is the host key to present, so that its ssh knows that key in advance."""
    first_line = b"".join(iter(lambda: os.read(0, 1).strip(b"\n"), b""))
    ours, theirs = socket.socketpair()
    (relay := threading.Thread(target=streams.relay, args=[theirs], daemon=True)).start()
    environment = _with_a_home(environment)
    if len(shell := shell_of(environment)) == 1:
        environment["SHELL"] = shell[0]

    async def run() -> None:
        connection = await asyncssh.run_server(
            ours,
            config=None,
            server_factory=Server,
            server_host_keys=[asyncssh.import_private_key(base64.b64decode(first_line))],
            process_factory=partial(_run, environment),
            sftp_factory=Files,
            allow_scp=True,
            encoding=None,
            line_editor=False,
            gss_host=None,
        )
        await connection.wait_closed()

    # asyncio.run would go on to wait for sessions whose programs are meant to outlive the connection.
    with suppress(OSError, asyncssh.Error):
        asyncio.new_event_loop().run_until_complete(run())
    relay.join(1)
    return 0
