"""Reads Kubernetes quantities and timestamps. The client library does too, but takes half a second to import."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from jobkit.model import Json

_SCALES = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)([a-zA-Z]*)")


def parse_quantity(text: object) -> Decimal:
    match = _QUANTITY.fullmatch(str(text))
    if not match or match[2] not in _SCALES:
        raise ValueError(f"{text!r} is not a Kubernetes quantity")
    return min(Decimal(match[1]) * _SCALES[match[2]], Decimal(2**63 - 1))  # as Kubernetes caps it


def container_requests(container: Json) -> dict[str, Decimal]:
    """Return a container's requests. A limit with no request counts as one, as it does for the API server."""
    resources = container.get("resources") or {}
    amounts = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
    return {name: parse_quantity(amount) for name, amount in amounts.items()}


class Size(NamedTuple):
    gpus: float
    cpu: float
    memory: float

    def holds(self, task: "Size") -> int:
        pairs = ((self.gpus, task.gpus), (self.cpu, task.cpu), (self.memory, task.memory))
        return int(min([1e6, *(round(have / need, 6) for have, need in pairs if need)]))

    def __str__(self) -> str:
        amounts = ((self.gpus, "GPU"), (self.cpu, "CPU"), (self.memory / 2**30, "GiB"))
        return ", ".join(f"{round(n, 2):g} {unit}" for n, unit in amounts if 0 < n < math.inf) or "no resources"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
