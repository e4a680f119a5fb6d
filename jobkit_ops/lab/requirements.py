"""Finds whether this machine can run the lab. It needs nothing installed, so `make demo` can ask first."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from pathlib import Path


def obstacle() -> str | None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return f"The lab needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}."
    if os.geteuid() != 0:
        return "The lab needs root, to create namespaces and cgroups. Run it with sudo."
    probe = ["unshare", "--net", "--mount", "--pid", "--ipc", "--uts", "--cgroup", "--fork", "true"]
    result = subprocess.run(probe, capture_output=True, text=True)
    if result.returncode:
        return (
            f"The lab needs to create namespaces, and this machine refuses ({result.stderr.strip()}). "
            "Use a virtual machine or a privileged container."
        )
    if "overlay" not in Path("/proc/filesystems").read_text():
        return "The lab needs the overlay file system. Run `modprobe overlay`."
    if not Path("/proc/sys/net/bridge").exists():
        return "The lab needs bridge filtering in this machine's kernel. Run `modprobe br_netfilter`."
    return None


if __name__ == "__main__":
    sys.exit(obstacle())
