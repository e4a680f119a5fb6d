"""Simulated GPUs, at the lowest seams: NVIDIA's library and the kernel's log. Our real code reads them."""

import time
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path

from tests.support import run

LIBRARY = "usr/lib/x86_64-linux-gnu/libnvidia-ml.so.570.86.15"


@dataclass
class SimulatedCard:
    uuid: str
    bus: str
    use: int = 0
    memory_use: int = 0
    milliwatts: int = 60_000
    celsius: int = 35
    pending: int = 0
    failed: int = 0
    lost: int = 0
    errors: int = 0
    used: int = 0
    slowdowns: int = 0


WORKING = {"use": 90, "memory_use": 40, "milliwatts": 330_000, "used": 30 << 30}
SPINNING = {"use": 100, "memory_use": 0, "milliwatts": 85_000, "used": 30 << 30}


class SimulatedDriver:
    def __init__(self, root, cards=4, name="host"):
        """`root` is the host's root folder."""
        self._library, self._log, self._numbers = root / LIBRARY, root / "dev/kmsg", count(time.monotonic_ns() // 10**6)
        self.cards = [
            SimulatedCard(f"GPU-{name}-{index}", f"00000000:{0x1A + index:02X}:00.0") for index in range(cards)
        ]
        self.faulty = set()
        for file in (self._library, self._log):
            file.parent.mkdir(parents=True, exist_ok=True)
        self.change()
        # Only a missing log is made, so that a real one is never written to.
        self._log.touch(exist_ok=False)
        source, building = Path(__file__).with_name("nvml.c"), self._library.with_name("building")
        run("cc", "-shared", "-fPIC", "-Wl,-soname,libnvidia-ml.so.1", "-o", building, source)
        building.rename(self._library)

    def _beside(self, suffix):
        return Path(f"{self._library}.{suffix}")

    def change(self, *indexes, **fields):
        for card in [self.cards[index] for index in indexes] or self.cards:
            vars(card).update(fields)
        self._beside("new").write_text("".join(" ".join(map(str, astuple(card))) + "\n" for card in self.cards))
        self._beside("new").replace(self._beside("cards"))

    def set_state(self, state, on=True):
        """The driver can be `blocked`, `unloaded` or `old`."""
        self._beside(state).touch() if on else self._beside(state).unlink()

    def say(self, text, level=4, seconds_ago=0):
        with self._log.open("a") as log:
            log.write(f"{level},{next(self._numbers)},{max(0, int((time.monotonic() - seconds_ago) * 1e6))},-;{text}\n")

    def xid(self, index, code, text="pid='<unknown>', name=<unknown>, simulated", **options):
        self.say(f"NVRM: Xid (PCI:{self.cards[index].bus[4:-2].lower()}): {code}, {text}", **options)
        # NVIDIA's device plugin withdraws a card for any other error.
        if code not in (13, 31, 43, 45, 68, 109):
            self.faulty.add(self.cards[index].uuid)

    def remove(self):
        self.set_state("unloaded")
        for file in (self._library, self._log, self._beside("cards")):
            file.unlink()
