"""Which pod has which card, as the kubelet has recorded it."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from jobkit.model import Json

RECORD = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
# These begin the resources that are GPUs, or parts of them.
GPU_RESOURCES = ("nvidia.com/", "amd.com/")


def _card(device: str) -> str:
    """A card that is shared in time is offered several times, as UUID::NUMBER."""
    return device.partition("::")[0]


class Assignments:
    def __init__(self, root: Path) -> None:
        self._path, self._version = root / RECORD, (0, 0)
        self.by_pod: dict[str, list[str]] = {}
        # The kubelet lists only the devices that their plugin calls healthy.
        self._offered: set[str] = set()

    def is_offered(self, uuid: str) -> bool:
        """Devices that are not named by a card's UUID, such as MIG's slices, could lie on any card."""
        return uuid in self._offered or not all(device.startswith("GPU-") for device in self._offered)

    def refresh(self) -> None:
        with suppress(OSError, ValueError, KeyError):
            status = self._path.stat()
            if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
                self._read(json.loads(self._path.read_bytes())["Data"])
                self._version = version

    def _read(self, record: Json) -> None:
        by_pod: defaultdict[str, list[str]] = defaultdict(list)
        for entry in record["PodDeviceEntries"] or ():
            if entry["ResourceName"].startswith(GPU_RESOURCES):
                by_pod[entry["PodUID"]] += [_card(it) for numa in entry["DeviceIDs"].values() for it in numa]
        self.by_pod = {pod: sorted(set(cards)) for pod, cards in by_pod.items()}
        kinds = (record["RegisteredDevices"] or {}).items()
        self._offered = {_card(it) for kind, devices in kinds if kind.startswith(GPU_RESOURCES) for it in devices or ()}
