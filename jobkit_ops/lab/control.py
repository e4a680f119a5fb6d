"""Brings the lab, and single hosts of it, up and down."""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobkit_ops import PROJECT
from jobkit_ops.bundle import packages_source
from jobkit_ops.bundle.debian import DEFAULT_RELEASE
from jobkit_ops.lab import disks, power, requirements, switch, teardown
from jobkit_ops.lab.layout import (
    ALL_HOSTS,
    CONTROL,
    HOSTS,
    LAB,
    PORTS_FILE,
    SHARED,
    SSH_CONFIG,
    SSH_KEY,
    SWITCH_FILE,
    Host,
    hosts_with_disks,
)
from jobkit_ops.system import OpsError, remove, run, say

BOOT_SECONDS = 90


def up() -> bool:
    """Boot the hosts, with the disks that they had if the lab was killed. Return False if it is up already."""
    if obstacle := requirements.obstacle():
        raise OpsError(obstacle)
    if teardown.switch_pid() and (LAB / "env").exists() and all(_answers(host.name) for host in HOSTS):
        return False
    teardown.stop()
    if (LAB / "deleting").exists() or any(h.folder.exists() and not (h.folder / "lower").exists() for h in HOSTS):
        down()
    _prepare()
    say("lab: booting " + ", ".join(host.name for host in hosts_with_disks()))
    _start_switch()
    _write_ssh_config()
    _wait_for(hosts_with_disks())
    _write_env()
    return True


def down() -> bool:
    """Remove the lab's processes, mounts, namespaces, cgroups and disks. Return False if there was no lab."""
    existed = LAB.exists()
    teardown.stop()
    if existed:
        # The marker is removed last, so that `up` never boots half-deleted disks.
        marker = LAB / "deleting"
        marker.touch()
        run("rm", "-rf", "--one-file-system", marker.with_name("env"), *(set(LAB.iterdir()) - {marker}))
        remove(LAB)
    return existed


def start(hosts: list[Host], release: str = DEFAULT_RELEASE) -> bool:
    """Boot hosts of a lab that is up. One without a disk gets a bare one of `release`."""
    off = [host for host in hosts if not _answers(host.name)]
    for host in off:
        stop([host])
        if not host.folder.exists():
            disks.create(host, disks.bare_root(release))
        _power("boot", host)
    disks.trust()
    _wait_for(off)
    return bool(off)


def stop(hosts: list[Host]) -> bool:
    """Cut the hosts' power."""
    running = any(teardown.cgroups(host.cgroup) for host in hosts)
    for host in hosts:
        teardown.kill(host.cgroup)
        _power("unplug", host)
    return running


def destroy(hosts: list[Host]) -> bool:
    """Cut the hosts' power, and delete their disks."""
    stop(hosts)
    existing = [host for host in hosts if host.folder.exists()]
    for host in existing:
        # The disk is moved first, so that a half-deleted disk is never booted.
        doomed = Path(tempfile.mkdtemp(prefix="destroyed-", dir=LAB))
        host.folder.rename(doomed)
        run("rm", "-rf", "--one-file-system", doomed)
    return bool(existing)


def _switch() -> int:
    if not (pid := teardown.switch_pid()):
        raise OpsError("The lab is not up. Run `make lab-up`.")
    return pid


def _power(action: str, host: Host) -> None:
    inside = ("nsenter", f"--target={_switch()}", "--mount", "--net", "env", f"--chdir={PROJECT}", "setsid", "--wait")
    run(*inside, sys.executable, "-m", power.__name__, action, host.name)


def _wait_for(hosts: list[Host]) -> None:
    deadline = time.monotonic() + BOOT_SECONDS
    for host in hosts:
        while not _answers(host.name):
            if time.monotonic() > deadline:
                raise OpsError(f"{host.name} does not answer SSH. See {host.folder / 'console.log'}.")
            time.sleep(0.2)


def _prepare() -> None:
    root, tools = disks.bare_root(), packages_source.tools()
    LAB.mkdir(mode=0o700, exist_ok=True)
    SHARED.mkdir(exist_ok=True)
    remove(LAB / "env")
    remove(LAB / "bin")
    (LAB / "bin").mkdir()
    for name in ("kubectl", "helm", "docker"):
        (LAB / "bin" / name).symlink_to(tools / name)
    if not SSH_KEY.with_suffix(".pub").exists():
        remove(SSH_KEY)
        disks.new_key(SSH_KEY)
    for host in HOSTS:
        disks.create(host, root)
    disks.trust()


def _start_switch() -> None:
    log = LAB / "switch.log"
    with log.open("w") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", switch.__name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=PROJECT,
            start_new_session=True,
            text=True,
        )
    SWITCH_FILE.write_text(json.dumps([process.pid, teardown.start_time(process.pid)]))
    assert process.stdout
    if process.stdout.readline().strip() != switch.READY:
        teardown.stop()
        raise OpsError(f"The lab did not start: {log.read_text().strip()}")


def _answers(host: str) -> bool:
    command = ["ssh", "-F", str(SSH_CONFIG), host, "true"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def _write_ssh_config() -> None:
    ports = json.loads(PORTS_FILE.read_text())
    hosts = "".join(f"Host {h.name}\n  Port {ports[h.name]}\n  HostKeyAlias {h.name}\n" for h in ALL_HOSTS.values())
    SSH_CONFIG.write_text(
        f'{hosts}Host *\n  HostName 127.0.0.1\n  User root\n  IdentityFile "{SSH_KEY}"\n  IdentitiesOnly yes\n'
        f'  UserKnownHostsFile "{LAB / "known_hosts"}"\n  BatchMode yes\n  ConnectTimeout 10\n'
        "  Ciphers aes128-gcm@openssh.com\n  KexAlgorithms curve25519-sha256\n"
    )


def _write_env() -> None:
    variables = {
        "KUBECONFIG": str(LAB / "users" / "demo.kubeconfig"),
        "DOCKER_HOST": f"unix://{CONTROL.folder / 'docker.sock'}",
        "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"),
        "JOBKIT_INVENTORY": str(PROJECT / "inventories/lab"),
    }
    programs = shlex.quote(f"{LAB / 'bin'}:{PROJECT / '.venv/bin'}")
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (LAB / "env").write_text(f'export PATH={programs}:"$PATH"\n{exports}')
