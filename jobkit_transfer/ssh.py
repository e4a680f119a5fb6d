"""Lets OpenSSH reach a task, by a ProxyCommand that starts a server there through the API server."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from jobkit.errors import JobkitError, Unavailable
from jobkit_transfer import tasks
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.terminal import Pipe

DOMAIN = "jobkit"
KEY, KNOWN_HOSTS = "host_key", "known_hosts"


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise JobkitError(f"There is no {name} on this machine. Install OpenSSH's client, or use `jobkit exec`.")


def _key_folder() -> Path:
    """Each task presents a key that this machine has made. So one line of known_hosts serves for every job."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "jobkit/ssh"
    if not (folder / KEY).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (new := Path(scratch, "ssh")).mkdir(0o700)
            subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", new / KEY], check=True)
            (new / KNOWN_HOSTS).write_text(f"{DOMAIN} {(new / f'{KEY}.pub').read_text()}")
            with suppress(OSError):  # Another command may have made one meanwhile.
                new.rename(folder)
    return folder


def options(kubeconfig: str | None, namespace: str | None) -> list[str]:
    """Return the lines of ssh's config. Every path is in full, since an editor does not have the user's PATH."""
    files = (kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    named = os.pathsep.join(os.path.abspath(os.path.expanduser(file)) for file in files if file)
    words = [
        sys.executable,
        "-P",
        "-m",
        "jobkit",
        "--kubeconfig",
        named,
        *(["--namespace", namespace] * bool(namespace)),
    ]
    command = shlex.join(filter(None, words)) if os.name == "posix" else subprocess.list2cmdline(filter(None, words))
    known_hosts = (_key_folder() / KNOWN_HOSTS).as_posix()
    return [
        f"ProxyCommand {command.replace('%', '%%')} ssh-proxy %h",
        f'UserKnownHostsFile "{known_hosts.replace("%", "%%")}"',
        f"HostKeyAlias {DOMAIN}",
        "StrictHostKeyChecking yes",
        "UpdateHostKeys no",
        "CheckHostIP no",
        "ServerAliveInterval 30",
    ]


def host_of(job: str, task: str | None) -> str:
    return ".".join(filter(None, (task, job, DOMAIN)))


def proxy(client: JobClient, host: str) -> None:
    """Carry one connection to [TASK.]JOB[.INDEX].jobkit on this process's standard streams."""
    labels = host.removesuffix(f".{DOMAIN}").split(".")
    cut = -2 if labels[-1].isdigit() else -1
    job = client.get(".".join(labels[cut:]))
    pod = tasks.running_pod(client.api, job, ".".join(labels[:cut]) or None)
    with Pipe(client.api, pod, "sshd") as pipe:

        def send() -> None:
            with suppress(OSError, Unavailable):
                while data := os.read(0, 1 << 16):
                    pipe.send(data)
                pipe.end_input()

        pipe.send(base64.b64encode((_key_folder() / KEY).read_bytes()) + b"\n")
        threading.Thread(target=send, daemon=True).start()
        for data in pipe.output():
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
