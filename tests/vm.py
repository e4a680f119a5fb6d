"""Pairs of Debian 13 virtual machines, for what needs a real kernel: python -m tests.vm {nfs,cluster} {up,stop,down}

The two share a cable, and have no route out. Each is reached through ports on 127.0.0.1. `stop` keeps their disks.
"""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from jobkit_ops import PROJECT
from jobkit_ops.bundle import debian
from jobkit_ops.bundle.cache import built
from jobkit_ops.system import exit_on_error, remove, run
from tests.support import eventually

SUBNET = "10.214.0"
# The system's disk, and a blank one.
DISKS = ("disk", "data")
PACKAGES = (
    *debian.DEBIAN["lab"],
    *("linux-image-cloud-amd64", "udev", "e2fsprogs", "iproute2", "apparmor", "firewalld"),
)
# QEMU translates a program again at each new address, and on a busy machine it misses systemd's deadlines. The kernel
# would then also distrust its fast clock, and read an emulated device for every timestamp.
SLOW_MACHINE = (
    "mitigations=off norandmaps nokaslr cryptomgr.notests tsc=reliable clocksource=tsc "
    "init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off nowatchdog "
    # Go's programs wake every few microseconds where timers allow it, and each waking costs QEMU far more than that.
    "highres=off systemd.setenv=GOGC=400 "
    # QEMU now and then trips over a kernel that patches itself as it boots. It then boots again.
    "panic=1 "
    "systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900 systemd.service_watchdogs=0 "
    "systemd.mask=getty.target systemd.mask=timers.target systemd.mask=e2scrub_reap.service"
)
FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/apt/sources.list": "",
    "etc/dpkg/dpkg.cfg.d/vm": "force-unsafe-io\n",
    "etc/systemd/network/forwarded.network": "[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\n",
    # Services' addresses need a default route. Nothing answers at this gateway.
    **{
        f"etc/systemd/network/cable-{number}.network": (
            f"[Match]\nMACAddress=52:54:00:00:00:0{number}\n"
            f"[Network]\nAddress={SUBNET}.{number}/24\nGateway={SUBNET}.1\n"
        )
        for number in (2, 3)
    },
}


@dataclass(frozen=True)
class Machine:
    name: str
    # The last byte of its address.
    number: int
    memory_mib: int = 1024
    cpus: int = 1
    disk_gib: int = 4
    forwarded: tuple = (22,)


def _build_disk(folder):
    root = folder / "root"
    suite = debian.RELEASES[debian.DEFAULT_RELEASE]["suite"]
    run("mmdebstrap", "--variant=apt", f"--include={','.join(PACKAGES)}", *debian.NO_DOCUMENTATION, suite, root)
    for name, text in FILES.items():
        (root / name).write_text(text)
    (root / "etc/hostname").unlink(missing_ok=True)
    run("chroot", root, "systemctl", "enable", "systemd-networkd")
    run("chroot", root, "systemctl", "disable", "firewalld")  # It would double the boot's time.
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next((root / "boot").glob(f"{name}-*")), folder / name)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "1G")
    remove(root)


class Pair:
    def __init__(self, name, *machines, counts_instructions=False):
        """With `counts_instructions`, a busy machine's clock goes by its work, so it misses no deadline."""
        self._counts_instructions = counts_instructions
        self.folder = PROJECT / ".lab-vms" / name
        self.machines = {machine.name: machine for machine in machines}
        self.ssh_config = self.folder / "ssh_config"

    def up(self):
        """Boots those that are off, from bare disks if they have none."""
        if not self.ssh_config.exists():
            self._create()
        if not any(map(self.pid, self.machines)):
            self._choose_ports()
        self.power_on(*(name for name in self.machines if not self.pid(name)))

    def stop(self):
        for name in filter(self.pid, self.machines):
            self.ssh(name, "sync", check=False)
        self.cut_power(*self.machines)

    def down(self):
        self.cut_power(*self.machines)
        remove(self.folder)

    def ssh(self, name, script, check=True):
        command = ["ssh", "-F", self.ssh_config, name, script]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert not check or result.returncode == 0, f"{script} failed on {name}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def boot_id(self, name):
        """Empty until the machine has finished booting."""
        return self.ssh(name, "systemctl start multi-user.target && cat /proc/sys/kernel/random/boot_id", check=False)

    def pid(self, name):
        file = self.folder / f"{name}.pid"
        with suppress(OSError, ValueError):
            pid = int(file.read_text())
            if bytes(file) in Path(f"/proc/{pid}/cmdline").read_bytes():  # It is no stranger with a reused id.
                return pid
        return None

    def cut_power(self, *names):
        for pid in filter(None, map(self.pid, names)):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(self.pid, names)), "QEMU to end")

    def power_on(self, *names):
        for name in names:
            self._boot(self.machines[name])
        for name in names:
            eventually(lambda name=name: self.boot_id(name), f"{name} to boot; see {self.folder}", 1800, pause=2)

    def ports(self):
        """The port on 127.0.0.1 for each NAME:PORT."""
        return json.loads((self.folder / "ports.json").read_text())

    def _create(self):
        self.down()
        image = built("vm", [PACKAGES, FILES], _build_disk)
        self.folder.mkdir(mode=0o700, parents=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key")
        run("cp", image / "vmlinuz", image / "initrd.img", self.folder)
        for name, machine in self.machines.items():
            disk = self.folder / f"{name}.disk"
            run("cp", "--sparse=always", image / "disk", disk)
            run("truncate", f"--size={machine.disk_gib}G", disk)
            run("resize2fs", disk)
            run("truncate", "--size=512M", self.folder / f"{name}.data")
        (self.folder / "ports.json").write_text("{}")

    def _choose_ports(self):
        """The same as last time where they are free, because kubeconfigs hold them."""
        earlier, ports = self.ports(), {}
        with ExitStack() as probes:
            for key in (f"{name}:{port}" for name, machine in self.machines.items() for port in machine.forwarded):
                try:
                    probe = socket.create_server(("127.0.0.1", earlier.get(key, 0)))
                except OSError:
                    probe = socket.create_server(("127.0.0.1", 0))
                ports[key] = probes.enter_context(probe).getsockname()[1]
        (self.folder / "ports.json").write_text(json.dumps(ports))
        hosts = "".join(
            f"Host {name} {SUBNET}.{machine.number}\n  Port {ports[f'{name}:22']}\n  HostKeyAlias {name}\n"
            for name, machine in self.machines.items()
        )
        self.ssh_config.write_text(
            f'{hosts}Host *\n  HostName 127.0.0.1\n  User root\n  IdentityFile "{self.folder / "key"}"\n'
            f'  IdentitiesOnly yes\n  UserKnownHostsFile "{self.folder / "known_hosts"}"\n'
            "  StrictHostKeyChecking accept-new\n  BatchMode yes\n  ConnectTimeout 60\n  ServerAliveInterval 30\n"
            "  KexAlgorithms curve25519-sha256\n  LogLevel error\n"
        )

    def _boot(self, machine):
        name, (other,), ports = machine.name, self.machines.keys() - {machine.name}, self.ports()
        key = base64.b64encode((self.folder / "key.pub").read_bytes()).decode()
        kernel = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.hostname={name} {SLOW_MACHINE}"
        cable = f"local.type=unix,local.path={name}.cable,remote.type=unix,remote.path={other}.cable"
        forwards = ",".join(f"hostfwd=tcp:127.0.0.1:{ports[f'{name}:{port}']}-:{port}" for port in machine.forwarded)
        options = {
            # KVM is missing or broken on many CI machines.
            "-accel": [f"tcg,thread={'single' if self._counts_instructions else 'multi'},tb-size=1024"],
            "-icount": ["shift=1,sleep=on"] * self._counts_instructions,
            "-cpu": ["Nehalem"],  # Emulated AVX is slower than none.
            "-smp": [str(machine.cpus)],
            "-m": [str(machine.memory_mib)],
            "-kernel": ["vmlinuz"],
            "-initrd": ["initrd.img"],
            "-append": [f"{kernel} systemd.set_credential_binary=ssh.authorized_keys.root:{key}"],
            "-drive": [f"file={name}.{kind},format=raw,if=virtio,cache=unsafe,discard=unmap" for kind in DISKS],
            "-netdev": [f"user,id=ssh,restrict=on,{forwards}", f"dgram,id=cable,{cable}"],
            "-device": [
                "virtio-net-pci,netdev=ssh,mac=52:54:00:00:00:01,romfile=",
                f"virtio-net-pci,netdev=cable,mac=52:54:00:00:00:0{machine.number},romfile=",
                "virtio-rng-pci",
            ],
            "-display": ["none"],
            "-serial": [f"file:{name}.log"],
            "-pidfile": [self.folder / f"{name}.pid"],
        }
        words = [word for option, values in options.items() for value in values for word in (option, value)]
        # It runs in the folder, because a socket's path may be only 107 bytes long.
        with (self.folder / f"{name}.errors").open("w") as log:
            command = ["setsid", "--fork", "qemu-system-x86_64", "-nodefaults", *words]
            subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


NFS = Pair("nfs", Machine("nas", 2), Machine("node", 3))
CLUSTER = Pair(
    "cluster",
    Machine("head", 2, memory_mib=5120, cpus=2, disk_gib=40, forwarded=(22, 6443)),
    Machine("gpu1", 3, memory_mib=3072, cpus=2, disk_gib=30),
    counts_instructions=True,
)

if __name__ == "__main__":
    exit_on_error(getattr({"nfs": NFS, "cluster": CLUSTER}[sys.argv[1]], sys.argv[2]))
