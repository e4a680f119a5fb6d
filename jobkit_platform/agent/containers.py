"""Finds users' containers, and reads their cgroups. Names come from the kubelet, and so no user can forge them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

LOGS, CGROUPS = "var/log/containers", "sys/fs/cgroup"
LOG_NAME = re.compile(r"(?P<pod>[^_]+)_(?P<namespace>user-[^_]+)_(?P<name>.+)-(?P<id>[0-9a-f]{64})\.log")
# systemd writes a uid with underscores.
POD_UID = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


def read_fields(path: Path) -> dict[str, str]:
    """Read a file of the kernel's in which each line is a name and a value."""
    lines = (line.split(None, 1) for line in path.read_text(errors="replace").splitlines())
    return {line[0].rstrip(":"): line[1] for line in lines if len(line) == 2}


@dataclass(frozen=True)
class Container:
    """Its methods raise OSError once it has gone."""

    uid: str
    namespace: str
    pod: str
    name: str
    # These two are one folder on cgroup v2.
    cpu_group: Path
    memory_group: Path

    def pids(self) -> list[int]:
        return [int(pid) for pid in (self.memory_group / "cgroup.procs").read_text().split() if int(pid)]

    def cpu_seconds(self) -> float:
        if self.cpu_group == self.memory_group:
            return int(read_fields(self.cpu_group / "cpu.stat")["usage_usec"]) / 1e6
        return int((self.cpu_group / "cpuacct.usage").read_text()) / 1e9

    def memory_bytes(self) -> int:
        """Leave out the cache of files, which the kernel would give up before it ended the task."""
        counts = read_fields(self.memory_group / "memory.stat")
        return sum(int(counts.get(name, 0)) for name in ("anon" if "anon" in counts else "rss", "shmem"))


def log_names(root: Path) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(root / LOGS))
    return set()


def find(root: Path, log_name: str) -> Container | None:
    """Return None for a container that is no user's, or has ended."""
    if not (named := LOG_NAME.fullmatch(log_name)):
        return None
    top = root / CGROUPS
    cpu, memory = (top, top) if (top / "cgroup.controllers").exists() else (top / "cpuacct", top / "memory")
    for place, _, _ in (entry for pods in memory.glob("kubepods*") for entry in os.walk(pods)):
        folder = Path(place)
        if named["id"] in folder.name and (uid := POD_UID.search(folder.parent.name)):
            names = named["namespace"], named["pod"], named["name"]
            return Container(uid[1].replace("_", "-"), *names, cpu / folder.relative_to(memory), folder)
    return None
