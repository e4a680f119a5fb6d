"""Reads what the doctor needs to know of a host. Nothing here may hang, whatever is broken."""

from __future__ import annotations

import base64
import hashlib
import ipaddress
import json
import re
import shutil
import socket
import ssl
import struct
import subprocess
import time
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: host_health
short_description: Read what the doctor needs to know of a host
options:
  services: {description: Units that should be running., type: list, elements: str, required: true}
  volumes_dir: {description: A folder on the shared mount. Empty if there is none., type: str, required: true}
  service_subnet: {description: Its tenth address is the cluster's DNS., type: str, required: true}
  registry_urls: {description: The registry and its login service., type: list, elements: str, required: true}
  ca_file: {description: The authority of both., type: path, required: true}
  uses_gpus: {description: Whether jobs get its GPUs., type: bool, required: true}
  timeout: {description: How many seconds each may take to answer., type: int, required: true}
"""
CERTIFICATES = (
    "/etc/kubernetes/pki/*.crt",
    "/etc/kubernetes/pki/etcd/*.crt",
    "/etc/kubernetes/*.conf",
    "/var/lib/kubelet/pki/kubelet-client-current.pem",
    "/etc/jobkit/pki/ca.crt",
    "/etc/jobkit/registry/tls.crt",
)
MAINTENANCE = ("backup", "copy-backups", "renew-certificates", "clean-registry")
NVIDIA, DISPLAY_CONTROLLER, NVSWITCH = "0x10de", "0x03", "0x0680"
LOCAL_FILE_SYSTEMS = ("ext2/ext3", "xfs", "btrfs", "zfs", "overlayfs")
DNS_ATTEMPTS = 3


def output_of(timeout: int, *command: str, stdin: str = "") -> str | None:
    """Return a command's output, or None if it fails. One that hangs on NFS may never die, so it is not awaited."""
    with suppress(OSError):
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        try:
            output = process.communicate(stdin, timeout)[0]
            return None if process.returncode else output
        except subprocess.TimeoutExpired:
            process.kill()
    return None


def unit(name: str, timeout: int) -> dict[str, str]:
    shown = output_of(timeout, "systemctl", "show", "--property=ActiveState,UnitFileState,ExecMainStatus", name)
    return dict(line.split("=", 1) for line in (shown or "").splitlines())


def days_left(timeout: int) -> dict[str, float]:
    found = {}
    for path in sorted(path for pattern in CERTIFICATES for path in glob(pattern)):
        text = Path(path).read_text()
        if embedded := re.search(r"client-certificate-data: (\S+)", text):
            text = base64.b64decode(embedded[1]).decode()
        if end := output_of(timeout, "openssl", "x509", "-noout", "-enddate", stdin=text):
            found[path] = (ssl.cert_time_to_seconds(end.strip().removeprefix("notAfter=")) - time.time()) / 86400
    return found


def on_the_bus(kind: str) -> int:
    """Count NVIDIA's devices, even without a driver. One that is passed through to a virtual machine is not ours."""
    return sum(
        (device / "vendor").read_text().strip() == NVIDIA
        and (device / "class").read_text().startswith(kind)
        and (device / "driver").resolve().name != "vfio-pci"
        for device in Path("/sys/bus/pci/devices").glob("*")
    )


def has_nvswitch(timeout: int) -> bool:
    """From Blackwell, the switches are not on the PCI bus. InfiniBand adapters with this mark lead to them."""
    adapters = glob("/sys/class/infiniband/*/device/vpd")
    marked = adapters and output_of(timeout, "grep", "--quiet", "SW_MNG", *adapters) is not None
    return bool(marked or on_the_bus(NVSWITCH) or glob("/dev/nvidia-nvswitch[0-9]*"))


def dns_error(server: str, timeout: int) -> str:
    name = b"".join(bytes([len(label)]) + label for label in b"kubernetes.default.svc.cluster.local.".split(b"."))
    question = struct.pack("!6H", 1, 0x0100, 1, 0, 0, 0) + name + struct.pack("!2H", 1, 1)
    error = ""
    for _ in range(DNS_ATTEMPTS):
        try:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
                client.settimeout(timeout / DNS_ATTEMPTS)
                client.connect((server, 53))
                client.send(question)
                answers = struct.unpack_from("!4H", client.recv(512))[3]
            return "" if answers else f"{server} does not know the cluster's names"
        except OSError as failure:
            error = f"{server}: {failure}"
    return error


def http_error(url: str, ca_file: str, timeout: int) -> str:
    try:
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=ca_file)))
        opener.open(url, timeout=timeout).close()
    except HTTPError as error:
        return "" if error.code == 401 else f"{url}: {error}"
    except OSError as error:
        return f"{url}: {getattr(error, 'reason', error)}"
    return ""


def own_backups(files: str, authority: Path) -> list[str]:
    """Return the backups in a listing, but for those that name another cluster. See jobkit_ops.maintenance.backups."""
    cluster = hashlib.sha256(authority.read_bytes()).hexdigest()[:16] if authority.exists() else ""
    others = re.findall(rf"^(\w+)/cluster-(?!{cluster})", files, re.MULTILINE)
    return sorted(set(re.findall(r"^\d{8}T\d{6}Z$", files, re.MULTILINE)) - set(others))


def maintenance(timeout: int) -> dict[str, Any] | None:
    settings = Path("/etc/jobkit/maintenance.json")
    if not settings.exists():
        return None
    given, public_key = json.loads(settings.read_text()), Path("/etc/jobkit/backups/public-key")
    folder = given["backup_dir"]
    files = output_of(timeout, "find", folder, "-maxdepth", "2", "-printf", "%P\\n") or ""
    backups = own_backups(files, Path("/etc/kubernetes/pki/ca.crt"))
    manifest = output_of(timeout, "cat", f"{folder}/{backups[-1]}/manifest.json") if backups else None
    kind = output_of(timeout, "stat", "--file-system", "--format=%T", folder) or ""
    return {
        "backup_dir": folder,
        "backups": backups,
        "has_plain": bool(re.search(r"^(blobs/.*|.*/(etcd\.db|\w+\.tar))$", files, re.MULTILINE)),
        "public_key": public_key.read_text().strip() if public_key.exists() else "",
        "latest_public_key": "".join(re.findall(r'"public_key": "(\w+)"', manifest or "")),
        "copy_hosts": given.get("copy_hosts", []),
        "backups_on_own_disk": kind.strip() in LOCAL_FILE_SYSTEMS,
        "timers": {name: unit(f"jobkit-{name}.timer", timeout) for name in MAINTENANCE},
        "runs": {name: unit(f"jobkit-{name}.service", timeout) for name in MAINTENANCE},
    }


def main() -> None:
    types = {"volumes_dir": "str", "service_subnet": "str", "ca_file": "path", "uses_gpus": "bool", "timeout": "int"}
    module = AnsibleModule(
        {
            **{name: {"type": kind, "required": True} for name, kind in types.items()},
            **{name: {"type": "list", "elements": "str", "required": True} for name in ("services", "registry_urls")},
        },
        supports_check_mode=True,
    )
    timeout, volumes = module.params["timeout"], module.params["volumes_dir"]
    errors = (http_error(url, module.params["ca_file"], timeout) for url in module.params["registry_urls"])
    disk = shutil.disk_usage("/var/lib")
    services = module.params["services"]
    if module.params["uses_gpus"] and has_nvswitch(timeout):
        services = [*services, "nvidia-fabricmanager"]
    health = {
        "stopped": [name for name in services if unit(name, timeout).get("ActiveState") != "active"],
        # The file system's own figures always come from its server, where a folder may come from a cache.
        "shared_mount_works": output_of(timeout, "stat", "--file-system", volumes) is not None if volumes else None,
        "dns_error": dns_error(str(ipaddress.ip_network(module.params["service_subnet"])[10]), timeout),
        "registry_error": next(filter(None, errors), ""),
        "certificate_days": days_left(timeout),
        "gpus": on_the_bus(DISPLAY_CONTROLLER),
        "disk_free_gib": disk.free / 2**30,
        "disk_free_share": disk.free / disk.total,
        "maintenance": maintenance(timeout),
    }
    module.exit_json(changed=False, health=health)


if __name__ == "__main__":
    main()
