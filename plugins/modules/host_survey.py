"""Reads what preflight needs to know of a host. It uses only /proc and files: a bare host has few programs."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: host_survey
short_description: Read what preflight needs to know of a host
options:
  shared_mount: {description: Where the shared file system should be mounted., type: path, required: true}
  now: {description: The time on the machine that runs Ansible., type: float, required: true}
"""
LISTENING = "0A"


def read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def rows(path: str) -> list[list[str]]:
    return [line.split() for line in read(path).splitlines()[1:]]


def release() -> str:
    fields = dict(re.findall(r'^(\w+)="?([^"\n]*)', read("/etc/os-release"), re.MULTILINE))
    return f"{fields.get('ID', 'unknown')}-{fields.get('VERSION_ID', 'unknown')}"


def routes() -> list[dict[str, Any]]:
    def dotted(hexadecimal: str) -> str:
        return socket.inet_ntoa(struct.pack("=L", int(hexadecimal, 16)))

    return [
        {"device": row[0], "network": f"{dotted(row[1])}/{dotted(row[7])}", "gateway": int(row[2], 16) != 0}
        for row in rows("/proc/net/route")
        if int(row[7], 16)
    ]


def listeners() -> list[dict[str, Any]]:
    sockets = rows("/proc/net/tcp") + rows("/proc/net/tcp6")
    ports = {f"socket:[{row[9]}]": int(row[1].split(":")[1], 16) for row in sockets if row[3] == LISTENING}
    found = {port: {"port": port, "program": "an unknown program", "unit": ""} for port in ports.values()}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for descriptor in os.scandir(f"/proc/{process}/fd"):
                with suppress(OSError, KeyError):
                    port = ports[os.readlink(descriptor.path)]
                    unit = re.search(r"/([^/\n]+\.service)$", read(f"/proc/{process}/cgroup"), re.MULTILINE)
                    found[port].update(program=read(f"/proc/{process}/comm").strip(), unit=unit[1] if unit else "")
    return list(found.values())


def docker_settings_error() -> str:
    try:
        settings = json.loads(read("/etc/docker/daemon.json").strip() or "{}")
    except ValueError as error:
        return str(error)
    return "" if isinstance(settings, dict) else "it holds another kind of value"


def main() -> None:
    module = AnsibleModule(
        {"shared_mount": {"type": "path", "required": True}, "now": {"type": "float", "required": True}},
        supports_check_mode=True,
    )
    api_server = re.search(r"server: https://([^:\s]+)", read("/etc/kubernetes/kubelet.conf"))
    shared = Path(os.path.realpath(module.params["shared_mount"]))
    mount_points = {line.split()[4] for line in read("/proc/self/mountinfo").splitlines()} - {"/"}
    survey = {
        "clock_offset": time.time() - module.params["now"],
        "release": release(),
        "architecture": platform.machine(),
        "systemd": os.path.isdir("/run/systemd/system"),
        "swap": [row[0] for row in rows("/proc/swaps")],
        "free_gib": shutil.disk_usage("/var/lib").free / 2**30,
        "addresses": sorted(set(re.findall(r"(\S+)\n\s+/32 host LOCAL", read("/proc/net/fib_trie")))),
        "routes": routes(),
        "listeners": listeners(),
        "shared_mounted": shared.is_dir() and any(str(path) in mount_points for path in (shared, *shared.parents)),
        "docker_settings_error": docker_settings_error(),
        "hosts_file_managed": any(
            re.search(r"^manage_etc_hosts: *(true|template)", read(str(file)), re.MULTILINE | re.IGNORECASE)
            for file in (*Path("/etc/cloud").rglob("*.cfg"), Path("/var/lib/cloud/instance/cloud-config.txt"))
        ),
        "api_server": api_server[1] if api_server else "",
        "control_plane": dict(re.findall(r"(\w+): (\S+)", read("/etc/jobkit/kubeadm.yaml.applied"))),
    }
    module.exit_json(changed=False, survey=survey)


if __name__ == "__main__":
    main()
