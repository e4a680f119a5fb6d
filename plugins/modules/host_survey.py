"""Reads what preflight needs to know of a host. It uses only /proc and files: a bare host has few programs."""

from __future__ import annotations

import glob
import hashlib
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
  shared_mount: {description: Where the shared file system should be mounted., type: path, default: /mnt/shared}
  now: {description: The time on the machine that runs Ansible., type: float}
"""
LISTENING = "0A"
NVIDIA_VENDOR, DISPLAY_CLASS, NVSWITCH_CLASS = "0x10de", "0x03", "0x0680"
PROXY_SETTING = re.compile(r"""\b(https?|no)_proxy=["']?((?:, +|[^\s"'])*)""", re.IGNORECASE)
KUBELET_DROP_INS = [f"{top}/systemd/system/kubelet.service.d/10-kubeadm.conf" for top in ("/etc", "/usr/lib")]
CONTAINERS = "/run/containerd/io.containerd.runtime.v2.task/*/*/config.json"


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


def nameservers() -> list[str]:
    """Return the nameservers that a pod could reach. Under systemd-resolved, pods get the file behind its stub."""
    text = read("/run/systemd/resolve/resolv.conf") or read("/etc/resolv.conf")
    return re.findall(r"^nameserver\s+(?!127\.|::1\b)(\S+)", text, re.MULTILINE)


def docker_settings_error() -> str:
    try:
        settings = json.loads(read("/etc/docker/daemon.json").strip() or "{}")
    except ValueError as error:
        return str(error)
    return "" if isinstance(settings, dict) else "it holds another kind of value"


def hosts_file_managed() -> bool:
    """cloud-init reads these in order, and the last to speak decides."""
    files = ["/etc/cloud/cloud.cfg", *sorted(glob.glob("/etc/cloud/cloud.cfg.d/*.cfg"))]
    text = "\n".join(map(read, [*files, "/var/lib/cloud/instance/cloud-config.txt"]))
    values = re.findall(r"^manage_etc_hosts: *(\w+)", text, re.MULTILINE)
    return bool(values) and values[-1].lower() in ("true", "template")


def proxy_exemptions() -> dict[str, str]:
    """Return the no_proxy of each place that sets a proxy."""
    engines = [f"/etc/systemd/system/{engine}.service.d/*.conf" for engine in ("containerd", "docker")]
    found = {}
    for place in ("/etc/environment", *engines):
        text = re.sub(r"(?m)^\s*#.*", "", "\n".join(map(read, sorted(glob.glob(place)))))
        settings = {name.lower(): value for name, value in PROXY_SETTING.findall(text)}
        if settings.get("http") or settings.get("https"):
            found[place] = settings.get("no", "")
    return found


def authority() -> str:
    certificate = "".join(read("/etc/kubernetes/pki/ca.crt").split())
    return certificate and hashlib.sha256(certificate.encode()).hexdigest()


def shared_folder(path: str) -> dict[str, Any]:
    """A mount point is never touched: that would hang while its server is down."""
    mounts = {}
    for line in read("/proc/self/mountinfo").splitlines():
        mounts[line.split()[4]] = line.partition(" - ")[2].split(" ")[1]
    path = os.path.normpath(path)
    if path not in mounts:
        path = os.path.realpath(path)
    if path in mounts:
        return {"shared_mounted": True, "shared_source": mounts[path], "shared_has_files": False}
    exists = os.path.isdir(path)
    return {
        "shared_mounted": exists and any(str(parent) in mounts for parent in list(Path(path).parents)[:-1]),
        "shared_source": "",
        "shared_has_files": exists and bool(os.listdir(path)),
    }


def nvidia_devices(kind: str) -> list[str]:
    return [
        device
        for device in glob.glob("/sys/bus/pci/devices/*")
        if read(f"{device}/vendor").startswith(NVIDIA_VENDOR)
        and read(f"{device}/class").startswith(kind)
        and not os.path.realpath(f"{device}/driver").endswith("vfio-pci")  # set aside for a virtual machine
    ]


def manages_nvswitch(adapter: str) -> bool:
    """From Blackwell, the switches are not on the PCI bus. InfiniBand adapters with this mark lead to them."""
    return "SW_MNG" in read(f"{adapter}/device/vpd")


def has_nvswitch() -> bool:
    on_bus = nvidia_devices(NVSWITCH_CLASS) or glob.glob("/dev/nvidia-nvswitch[0-9]*")
    return bool(on_bus) or any(map(manages_nvswitch, glob.glob("/sys/class/infiniband/*")))


def has_infiniband() -> bool:
    """Ethernet cards that can do RoCE are listed there too."""
    return any(
        read(port).strip() == "InfiniBand" and not manages_nvswitch(str(Path(port).parents[2]))
        for port in glob.glob("/sys/class/infiniband/*/ports/*/link_layer")
    )


def versions_from(module: AnsibleModule, *command: str) -> list[str]:
    code, output, _ = module.run_command(["timeout", "60", *command])
    return [] if code else sorted(set(re.findall(r"\b\d+(?:\.\d+)+\b", output)))


def gpus(module: AnsibleModule) -> dict[str, Any]:
    def ask_driver(field: str) -> list[str]:
        """An old driver refuses a whole query for one field that it does not know."""
        return versions_from(module, "nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader") if products else []

    nvswitch = has_nvswitch()
    products, error = [], "nvidia-smi is not installed"
    if shutil.which("nvidia-smi"):
        query = ["timeout", "60", "nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        code, output, errors = module.run_command(query)
        products, error = ([], (output + errors).strip() or "nvidia-smi hangs") if code else (output.splitlines(), "")
    return {
        "count": max(len(nvidia_devices(DISPLAY_CLASS)), len(products)),
        "products": products,
        "driver_installed": bool(shutil.which("nvidia-smi")),
        "driver_error": error,
        "driver_version": "".join(ask_driver("driver_version")[:1]),
        "architectures": ask_driver("compute_cap"),
        "nvswitch": nvswitch,
        "fabric_manager": "".join(versions_from(module, "nv-fabricmanager", "--version")[:1]) if nvswitch else "",
        "runtime_installed": os.path.exists("/usr/bin/nvidia-container-runtime"),
        "fragile_containers": [Path(file).parent.name[:12] for file in glob.glob(CONTAINERS) if loses_gpus(read(file))],
    }


def loses_gpus(specification: str) -> bool:
    """NVIDIA's legacy hook grants GPUs behind runc's back, so systemd takes them away when it reloads."""
    if "nvidia-container-runtime-hook" not in specification:
        return False
    linux = json.loads(specification)["linux"]
    runc_knows = any(device["path"].startswith("/dev/nvidia") for device in linux.get("devices", []))
    return ".slice:" in linux.get("cgroupsPath", "") and not runc_knows


def main() -> None:
    module = AnsibleModule(
        {"shared_mount": {"type": "path", "default": "/mnt/shared"}, "now": {"type": "float"}},
        supports_check_mode=True,
    )
    api_server = re.search(r"server: https://([^:\s]+)", read("/etc/kubernetes/kubelet.conf"))
    survey = {
        "clock_offset": time.time() - module.params["now"] if module.params["now"] else 0,
        "release": release(),
        "architecture": platform.machine(),
        "systemd": os.path.isdir("/run/systemd/system"),
        "free_gib": shutil.disk_usage("/var/lib").free / 2**30,
        "addresses": sorted(set(re.findall(r"(\S+)\n\s+/32 host LOCAL", read("/proc/net/fib_trie")))),
        "routes": routes(),
        "listeners": listeners(),
        "nameservers": nameservers(),
        **shared_folder(module.params["shared_mount"]),
        "gpus": gpus(module),
        "infiniband": has_infiniband(),
        "selinux_enforcing": read("/sys/fs/selinux/enforce") == "1",
        "firewalld": os.path.lexists("/run/systemd/units/invocation:firewalld.service"),
        "serves_nfs": os.path.exists("/etc/exports.d/jobkit.exports"),
        "docker_settings_error": docker_settings_error(),
        "hosts_file_managed": hosts_file_managed(),
        "kernel": platform.release(),
        "api_server": api_server[1] if api_server else "",
        "authority": authority(),
        "kubelet_drop_ins": list(filter(os.path.exists, KUBELET_DROP_INS)),
        "networks": [file for kind in ("conf", "conflist", "json") for file in glob.glob(f"/etc/cni/net.d/*.{kind}")],
        "proxy_exemptions": proxy_exemptions(),
        # This outlasts the kubelet's files, which a restore removes and an operator may.
        "was_node": bool(api_server) or os.path.exists("/etc/jobkit/pod-network.sh"),
        "install_begun": any(map(os.path.isdir, ("/var/lib/jobkit/packages", "/etc/jobkit"))),
        "control_plane": dict(re.findall(r"(\w+): (\S+)", read("/etc/jobkit/kubeadm.yaml.applied"))),
    }
    module.exit_json(changed=False, survey=survey, ansible_facts={"jobkit_survey": survey})


if __name__ == "__main__":
    main()
