"""Two Debian 13 virtual machines on a cable of their own, for what needs a real kernel: python -m tests.vm {up,down}

They have no route out. Each is reached through a port on 127.0.0.1.
"""

import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from jobkit_ops import PROJECT
from jobkit_ops.bundle import debian
from jobkit_ops.bundle.cache import built
from jobkit_ops.system import exit_on_error, remove, run
from tests.support import eventually

FOLDER = PROJECT / ".lab-vms"
SSH_CONFIG = FOLDER / "ssh_config"
# The last byte of each machine's address.
MACHINES = {"nas": 2, "node": 3}
PACKAGES = (*debian.DEBIAN["lab"], "linux-image-cloud-amd64", "udev", "e2fsprogs", "iproute2", "firewalld")
# QEMU translates a program again at each new address, and on a busy machine it misses systemd's deadlines.
SLOW_MACHINE = (
    "mitigations=off norandmaps nokaslr apparmor=0 selinux=0 audit=0 cryptomgr.notests "
    "systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900 systemd.service_watchdogs=0 "
    "systemd.mask=getty.target systemd.mask=timers.target systemd.mask=e2scrub_reap.service"
)
FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
    "etc/hosts": f"127.0.0.1 localhost {' '.join(MACHINES)}\n",
    "etc/apt/sources.list": "",
    "etc/dpkg/dpkg.cfg.d/vm": "force-unsafe-io\n",
    "etc/rc.local": (
        "#!/bin/sh\nnumber=$(sed 's/.*number=//' /proc/cmdline)\n"
        "ip address add 10.0.2.15/24 dev eth0\nip address add 10.214.0.$number/24 dev eth1\n"
        "ip link set eth0 up\nip link set eth1 up\n"
    ),
}


def _build_disk(folder):
    root = folder / "root"
    suite = debian.RELEASES[debian.DEFAULT_RELEASE]["suite"]
    run("mmdebstrap", "--variant=apt", f"--include={','.join(PACKAGES)}", *debian.NO_DOCUMENTATION, suite, root)
    for name, text in FILES.items():
        (root / name).write_text(text)
    (root / "etc/hostname").unlink(missing_ok=True)
    (root / "etc/rc.local").chmod(0o755)
    (root / "etc/systemd/system/multi-user.target.wants/firewalld.service").unlink()  # it would double the boot's time
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next((root / "boot").glob(f"{name}-*")), folder / name)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "3G")
    remove(root)


def _boot(name, image, port):
    number, (other,) = MACHINES[name], MACHINES.keys() - {name}
    key = base64.b64encode((FOLDER / "key.pub").read_bytes()).decode()
    kernel = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.hostname={name} {SLOW_MACHINE}"
    data = FOLDER / f"{name}.data"
    run("truncate", "--size=256M", data)
    cable = f"local.type=unix,local.path={name}.cable,remote.type=unix,remote.path={other}.cable"
    options = {
        "-accel": ["tcg"],  # KVM is missing or broken on many CI machines
        "-m": ["1024"],
        "-kernel": [image / "vmlinuz"],
        "-initrd": [image / "initrd.img"],
        "-append": [f"{kernel} systemd.set_credential_binary=ssh.authorized_keys.root:{key} number={number}"],
        "-drive": [f"file={image / 'disk'},format=raw,if=virtio,snapshot=on", f"file={data},format=raw,if=virtio"],
        "-netdev": [f"user,id=ssh,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22", f"dgram,id=cable,{cable}"],
        "-device": [
            "virtio-net-pci,netdev=ssh,mac=52:54:00:00:00:01,romfile=",
            f"virtio-net-pci,netdev=cable,mac=52:54:00:00:00:0{number},romfile=",
            "virtio-rng-pci",
        ],
        "-display": ["none"],
        "-serial": [f"file:{FOLDER / name}.log"],
        "-pidfile": [FOLDER / f"{name}.pid"],
    }
    words = [word for option, values in options.items() for value in values for word in (option, value)]
    # In the folder, because a socket's path may be only 107 bytes long.
    with (FOLDER / f"{name}.errors").open("w") as log:
        command = ["qemu-system-x86_64", "-nodefaults", *words]
        subprocess.Popen(command, cwd=FOLDER, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)


def boot_id(name):
    """Empty until the machine has finished booting."""
    script = "systemctl start multi-user.target && cat /proc/sys/kernel/random/boot_id"
    command = ["ssh", "-F", SSH_CONFIG, "-o", "UserKnownHostsFile=/dev/null", name, script]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def up():
    down()
    image = built("vm", [PACKAGES, FILES], _build_disk)
    FOLDER.mkdir(mode=0o700)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", FOLDER / "key")
    hosts = ""
    for name in MACHINES:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        hosts += f"Host {name}\n  Port {port}\n"
        _boot(name, image, port)
    SSH_CONFIG.write_text(
        f'{hosts}Host *\n  HostName 127.0.0.1\n  User root\n  IdentityFile "{FOLDER / "key"}"\n  IdentitiesOnly yes\n'
        f'  UserKnownHostsFile "{FOLDER / "known_hosts"}"\n  StrictHostKeyChecking accept-new\n  BatchMode yes\n'
        "  ConnectTimeout 20\n  ServerAliveInterval 20\n  KexAlgorithms curve25519-sha256\n  LogLevel error\n"
    )
    for name in MACHINES:
        eventually(lambda name=name: boot_id(name), f"{name} to boot; see its logs in {FOLDER}", 900, pause=2)


def down():
    for file in FOLDER.glob("*.pid"):
        with suppress(OSError, ValueError):
            pid = int(file.read_text())
            if bytes(file) in Path(f"/proc/{pid}/cmdline").read_bytes():  # and not a stranger with a reused id
                os.kill(pid, signal.SIGKILL)
    remove(FOLDER)


if __name__ == "__main__":
    exit_on_error({"up": up, "down": down}[sys.argv[1]])
