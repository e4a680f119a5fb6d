"""Finds the devices through which a task can use InfiniBand."""

from contextlib import suppress
from functools import cache
from pathlib import Path

DEVICES = "dev/infiniband"


def usable_devices(root: Path) -> list[str]:
    """Return their paths on the host, whose /sys and /dev are under `root`.

    Cards for RoCE are left out. NCCL would prefer them to TCP, and then fail, since a pod has no address on them.
    """
    names = [
        verbs.name
        for verbs in sorted(root.glob("sys/class/infiniband_verbs/uverbs*"))
        if (root / DEVICES / verbs.name).exists() and _is_usable(root / "sys/class/infiniband" / _read(verbs / "ibdev"))
    ]
    if names and (root / DEVICES / "rdma_cm").exists():
        names.append("rdma_cm")
    return [f"/{DEVICES}/{name}" for name in names]


def _is_usable(adapter: Path) -> bool:
    ports = ((_read(port / "link_layer"), _read(port / "state")) for port in adapter.glob("ports/*"))
    return ("InfiniBand", "4: ACTIVE") in ports and not _manages_nvswitch(adapter)


@cache
def _manages_nvswitch(adapter: Path) -> bool:
    """On Blackwell hosts, such an adapter leads to the GPUs' switches and to no other host."""
    return "SW_MNG" in _read(adapter / "device/vpd")


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
