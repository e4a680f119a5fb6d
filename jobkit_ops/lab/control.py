"""Brings the lab up and down."""

import json
import shlex
import subprocess
import sys
import time

from jobkit_ops import PROJECT
from jobkit_ops.bundle import packages_source
from jobkit_ops.lab import disks, requirements, switch, teardown
from jobkit_ops.lab.layout import CONTROL, HOSTS, LAB, PORTS_FILE, SHARED, SSH_CONFIG, SSH_KEY, SWITCH_FILE
from jobkit_ops.system import OpsError, remove, run, say

BOOT_SECONDS = 90


def up() -> bool:
    """Boot the hosts, with the disks that they had if the lab was killed. False if it is up already."""
    if obstacle := requirements.obstacle():
        raise OpsError(obstacle)
    if teardown.switch_pid() and (LAB / "env").exists() and all(_answers(host.name) for host in HOSTS):
        return False
    teardown.stop()
    if (LAB / "deleting").exists() or any(h.folder.exists() and not (h.folder / "lower").exists() for h in HOSTS):
        down()
    _prepare()
    say("lab: booting " + ", ".join(host.name for host in HOSTS))
    _start_switch()
    _write_ssh_config()
    deadline = time.monotonic() + BOOT_SECONDS
    for host in HOSTS:
        while not _answers(host.name):
            if time.monotonic() > deadline:
                raise OpsError(f"{host.name} does not answer SSH. See {host.folder / 'console.log'}.")
            time.sleep(0.2)
    _write_env()
    return True


def down() -> bool:
    """Remove the lab's processes, mounts, namespaces, cgroups and disks. False if there was no lab."""
    existed = LAB.exists()
    teardown.stop()
    if existed:
        # Removed last, so that `up` never boots half-deleted disks.
        marker = LAB / "deleting"
        marker.touch()
        run("rm", "-rf", "--one-file-system", marker.with_name("env"), *(set(LAB.iterdir()) - {marker}))
        remove(LAB)
    return existed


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
    disks.trust(HOSTS)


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
    hosts = "".join(f"Host {h.name}\n  Port {ports[h.name]}\n  HostKeyAlias {h.name}\n" for h in HOSTS)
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
    }
    programs = shlex.quote(f"{LAB / 'bin'}:{PROJECT / '.venv/bin'}")
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (LAB / "env").write_text(f'export PATH={programs}:"$PATH"\n{exports}')
