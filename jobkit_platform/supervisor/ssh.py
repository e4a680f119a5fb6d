"""Provides SSH between a job's tasks, which mpirun needs. Dropbear comes with the runtime, so any image will do."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import replacing

from .settings import RUNTIME, Settings, helper_command, own_program

SHELL = [str(RUNTIME / "bin/busybox"), "sh"]
ERRORS = (OSError, KeyError, subprocess.SubprocessError)
# Dropbear's client ignores OpenSSH's -n, and would swallow the rest of the hosts in a `while read` loop.
CLIENT = r"""count=0 given=
while getopts :nB:b:c:D:E:e:F:I:i:J:K:L:l:m:O:o:p:R:S:W:w: option; do
  case $option in
    n) exec </dev/null ;;
    [?:]) eval "word$((++count))=-\$OPTARG"; given="$given \"\$word$count\"" ;;
    *) eval "word$((++count))=\$OPTARG"; given="$given -$option \"\$word$count\"" ;;
  esac
done
shift $((OPTIND - 1))
eval "set -- $given \"\$@\""
"""


def _run(name: str, *arguments: str | Path) -> str:
    return subprocess.run([*own_program(name), *arguments], check=True, capture_output=True, text=True).stdout


def _folder() -> Path:
    """Return the folder for keys. It is not on the volume, because a server trusts no keys that others can write."""
    return Path(pwd.getpwuid(os.getuid()).pw_dir, ".jobkit-ssh")


def _fetch_key(settings: Settings, target: Path) -> None:
    """Copy the job's key to `target`. The job's first task makes the key."""
    key = settings.folder / ".ssh-key"
    with nfs.locked(key.with_suffix(".lock")):
        if not nfs.exists(key):
            _run("dropbearkey", "-t", "ed25519", "-f", target)
            with replacing(key) as scratch:
                shutil.copy(target, scratch)
                nfs.flush(scratch)
        shutil.copy(key, target)


def _write(path: Path, mode: int, *lines: str) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))
    path.chmod(mode)


def serve(settings: Settings) -> None:
    """Start the SSH server, and return once it listens."""
    folder, port = _folder(), settings.ssh["port"]
    folder.mkdir(0o700, exist_ok=True)
    key = folder / "key"
    _fetch_key(settings, key)
    _run("dropbearconvert", "dropbear", "openssh", key, folder / "openssh-key")
    (folder / "openssh-key").chmod(0o600)
    public = [line for line in _run("dropbearkey", "-y", "-f", key).splitlines() if line.startswith("ssh-")]
    _write(folder / "authorized_keys", 0o600, *public, *settings.ssh.get("keys", []))
    client = [*own_program("dbclient"), "-y", "-i", str(key), "-p", str(port)]
    (folder / "bin").mkdir(0o700, exist_ok=True)
    _write(folder / "bin/ssh", 0o700, f"#!{' '.join(SHELL)}", CLIENT, f'exec {shlex.join(client)} "$@"')

    session = shlex.join(helper_command("session"))
    options: list[str | Path] = ["-FEsm", "-p", str(port), "-r", key, "-D", folder, "-P", folder / "pid", "-c", session]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [*own_program("dropbear"), *options], stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    while not _listens(port):
        if server.poll() is not None:
            raise OSError((folder / "log").read_text().strip())
        time.sleep(0.01)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((b"127.0.0.1", port)) == 0


def configure_client(settings: Settings, addresses: dict[str, str]) -> None:
    """Configure both our client and the image's own OpenSSH. Hosts outside the job are left alone."""
    folder, placeholders = _folder(), settings.placeholders()
    hosts = ["localhost", *addresses.values()]
    for role, names in settings.aliases.items():
        hosts += [placeholders.fill(name, task) for task in placeholders.tasks(role) for name in ("{{host}}", *names)]
    # The job's key is also each server's own.
    key = " ".join((folder / "authorized_keys").read_text().split()[:2])
    options = [f"Port {settings.ssh['port']}", f"IdentityFile {folder}/openssh-key", "HostKeyAlias localhost"]
    files = {
        "config": [f"Host {' '.join(hosts)}", *options, "Host *"],
        "known_hosts": [f"{host} {key}" for host in hosts],
    }
    folder.with_name(".ssh").mkdir(0o700, exist_ok=True)
    for name, lines in files.items():
        path = folder.with_name(".ssh") / name
        _write(path, 0o600, *lines, path.read_text() if path.exists() else "")


def search_path(path: str) -> str:
    """Return PATH with our client at its end, so that the image's own client wins."""
    try:
        return f"{path}:{_folder()}/bin"
    except KeyError:
        return path
