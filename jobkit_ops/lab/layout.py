"""Names, addresses and paths of the lab."""

import hashlib
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from jobkit_ops import PROJECT

LAB = PROJECT / ".lab"
SHARED = LAB / "shared"
PORTS_FILE = LAB / "ports.json"
SWITCH_FILE = LAB / "switch.json"
SSH_KEY = LAB / "ssh_key"
SSH_CONFIG = LAB / "ssh_config"
RUNC = ("runc", "--root", str(LAB / "runc"))
# The prefix tells this checkout's cgroups from those of a lab in another checkout.
CGROUP_PREFIX = f"jobkit-lab-{hashlib.sha256(bytes(LAB)).hexdigest()[:8]}"
GATEWAY = "10.213.0.1"
PREFIX_LENGTH = 24


def hardware_address(address: str) -> str:
    """Return one that never changes, as the hosts' ARP caches expect."""
    return f"02:00:{IPv4Address(address).packed.hex(':')}"


@dataclass(frozen=True)
class Host:
    name: str
    address: str

    @property
    def folder(self) -> Path:
        return LAB / "hosts" / self.name

    @property
    def cgroup(self) -> str:
        return f"{CGROUP_PREFIX}-{self.name}"


# inventories/lab/hosts.yml names the same hosts.
HOSTS = (Host("control1", "10.213.0.10"), Host("worker1", "10.213.0.11"), Host("worker2", "10.213.0.12"))
CONTROL = HOSTS[0]
# These boot only when asked for. inventories/lab-spare names the first.
SPARES = tuple(Host(f"worker{number}", f"10.213.0.{10 + number}") for number in range(3, 12))
SPARE = SPARES[0]
ALL_HOSTS = {host.name: host for host in (*HOSTS, *SPARES)}
# Every host has this account, with the lab's key and sudo without a password.
SUDO_USER = "ops"
# These can be reached from this machine, each through a port on 127.0.0.1.
FORWARDS = {
    "api": (CONTROL.address, 6443),
    "registry": (CONTROL.address, 5000),
    "registry_token": (CONTROL.address, 5001),
    "gateway": (CONTROL.address, 30443),
    "portal": (CONTROL.address, 30444),
    "apps": (CONTROL.address, 30445),
    **{host.name: (host.address, 22) for host in ALL_HOSTS.values()},
}


def hosts_with_disks() -> list[Host]:
    return [host for host in ALL_HOSTS.values() if host.folder.exists()]
