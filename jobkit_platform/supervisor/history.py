"""Sums up the agent's readings, and keeps them beside the task's log."""

import json
import resource
import time
from contextlib import suppress
from pathlib import Path

from .agent import Fields

# A point stands for at least this share of the time so far, so a month takes under 3,000 of them.
SHARE_OF_AGE = 1 / 360


class History:
    def __init__(self, file: Path) -> None:
        self._file, self._began = file, time.monotonic()
        self._pending: list[Fields] = []
        self._peak_memory, self._measured, self._busy = 0, 0.0, 0.0

    def add(self, reading: Fields) -> None:
        uses = _of_gpus(reading, "usePercent")
        self._peak_memory = max(self._peak_memory, reading["memoryBytes"])
        self._measured += len(uses) * reading["seconds"]
        self._busy += sum(uses) / 100 * reading["seconds"]
        self._pending.append(reading)
        if sum(it["seconds"] for it in self._pending) >= (time.monotonic() - self._began) * SHARE_OF_AGE:
            self._write_point()

    def totals(self) -> Fields:
        """Return the fields for the task's report."""
        if not self._peak_memory:
            return {}
        # The kernel knows the peak of the largest process, also if that fell between two readings.
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
        return {
            "peakMemory": max(self._peak_memory, largest),
            "gpuMeasured": round(self._measured),
            "gpuBusy": round(self._busy),
        }

    def _write_point(self) -> None:
        readings, self._pending = self._pending, []
        seconds = sum(it["seconds"] for it in readings)
        point = {
            "time": round(time.time()),
            "seconds": round(seconds, 1),
            "cpuCores": round(sum(it["cpuCores"] * it["seconds"] for it in readings) / seconds, 2),
            "memoryBytes": max(it["memoryBytes"] for it in readings),
        }
        for name, key in (("gpuPercent", "usePercent"), ("gpuWatts", "watts")):
            if values := [value for it in readings for value in _of_gpus(it, key)]:
                point[name] = round(sum(values) / len(values), 1)
        if values := [value for it in readings for value in _of_gpus(it, "memoryBytes")]:
            point["gpuMemoryBytes"] = max(values)
        with suppress(OSError), self._file.open("a") as file:
            file.write(json.dumps(point) + "\n")


def _of_gpus(reading: Fields, key: str) -> list[float]:
    return [gpu[key] for gpu in reading["gpus"] if gpu[key] is not None]
