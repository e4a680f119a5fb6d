"""Prints the GPUs' readings as lines of JSON. It is a process of its own, because a sick driver blocks its callers.

python -m jobkit_platform.agent.nvml LIBRARY SECONDS
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import pynvml

Fields = dict[str, Any]
# Asking for errors takes the driver much longer than the rest does.
ROUNDS_BETWEEN_ERRORS = 6
# These are the hardware's own slowdown, and those for heat and by the power brake. A power cap is normal.
SLOWDOWNS = 0x8 | 0x40 | 0x80
MOST_RETIRED_PAGES = 10
GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


def _ask(question: Callable[..., Any], *arguments: object) -> Any:
    """Return None for what this card or this driver cannot tell, as a GeForce cannot of its memory's errors."""
    try:
        return question(*arguments)
    except pynvml.NVMLError as error:
        if error.value in GONE:
            raise
        return None


def _identity(card: object, index: int) -> Fields:
    limit, bus = _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, card), _ask(pynvml.nvmlDeviceGetPciInfo, card)
    return {
        "uuid": pynvml.nvmlDeviceGetUUID(card),
        "index": index,
        "model": _ask(pynvml.nvmlDeviceGetName, card) or "",
        "bus": bus.busId if bus else "",
        "limitWatts": limit and limit / 1000,
    }


def _errors(card: object) -> Fields:
    rows = _ask(pynvml.nvmlDeviceGetRemappedRows, card)
    if rows:
        pending, failed = bool(rows[2]), bool(rows[3])
    else:  # Cards before Ampere retire pages instead.
        pages = [_ask(pynvml.nvmlDeviceGetRetiredPages, card, cause) or [] for cause in (0, 1)]
        pending = bool(_ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus, card))
        failed = sum(map(len, pages)) > MOST_RETIRED_PAGES
    kind = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    slowdowns = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, card)
    return {
        "uncorrectableErrors": _ask(pynvml.nvmlDeviceGetTotalEccErrors, card, *kind),
        "repairPending": pending,
        "repairFailed": failed,
        "isSlowed": None if slowdowns is None else bool(slowdowns & SLOWDOWNS),
    }


def _use(card: object) -> Fields:
    rates, power = _ask(pynvml.nvmlDeviceGetUtilizationRates, card), _ask(pynvml.nvmlDeviceGetPowerUsage, card)
    # Before 510, a driver has only the first form, which counts what the driver itself reserves as used.
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, card, pynvml.nvmlMemory_v2)
    memory = memory or _ask(pynvml.nvmlDeviceGetMemoryInfo, card)
    return {
        "usePercent": rates and rates.gpu,
        "memoryUsePercent": rates and rates.memory,
        "memoryBytes": memory and memory.used,
        "memoryFreeBytes": memory and memory.free,
        "memoryTotalBytes": memory and memory.total,
        "watts": power and power / 1000,
        "celsius": _ask(pynvml.nvmlDeviceGetTemperature, card, pynvml.NVML_TEMPERATURE_GPU),
    }


def main(library: str, seconds: float) -> None:
    # The bindings ask for the library by its bare name, and so get this one.
    ctypes.CDLL(library)
    pynvml.nvmlInit()
    slow_fields: dict[int, Fields] = {}
    for number in count():
        cards, total = [], pynvml.nvmlDeviceGetCount()
        for index in range(total):
            try:
                card = pynvml.nvmlDeviceGetHandleByIndex(index)
                if index not in slow_fields or not number % ROUNDS_BETWEEN_ERRORS:
                    slow_fields[index] = _identity(card, index) | _errors(card)
                cards.append(slow_fields[index] | _use(card))
            except pynvml.NVMLError as error:  # For any other error, the agent sees that the card is missing.
                if error.value == pynvml.NVML_ERROR_RESET_REQUIRED and index in slow_fields:
                    cards.append(slow_fields[index] | {"needsReset": True})
        print(json.dumps({"count": total, "cards": cards}), flush=True)
        time.sleep(seconds)


if __name__ == "__main__":
    try:
        main(sys.argv[1], float(sys.argv[2]))
    except (pynvml.NVMLError, OSError) as failure:
        print(json.dumps({"error": str(failure)}))
