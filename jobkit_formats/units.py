"""Reads sizes and times as people write them."""

import math
import re
from contextlib import suppress
from decimal import Decimal

from jobkit.model.quantities import parse_quantity

LEAST_MEMORY = 32 << 20
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def split_size(text: object) -> tuple[Decimal, str]:
    """Return the number, and the unit as Kubernetes spells it."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d{1,9})?)\s?(?:([kmgt])(i?)b?)?", str(text).strip(), re.IGNORECASE)
    if not match:
        raise ValueError(f"{text!r} is not an amount of memory. Write it like 512Mi or 16Gi")
    unit = (match[2] or "").upper() + (match[3] or "").lower()
    return Decimal(match[1]), "k" if unit == "K" else unit


def size(text: object) -> str:
    """Return a Kubernetes quantity. Kubernetes itself would take `4096m` as four bytes, and refuse `4g`."""
    number, unit = split_size(text)
    return f"{number:f}{unit}"


def memory(text: object) -> str:
    if parse_quantity(quantity := size(text)) < LEAST_MEMORY:
        raise ValueError(f"{text!r} is under the {LEAST_MEMORY >> 20}Mi that a task needs. Give a unit, as in 16Gi")
    return quantity


def shared_memory(text: object) -> str:
    if parse_quantity(quantity := size(text)) < 10**6:
        raise ValueError(f"{text!r} is under a megabyte. Give a unit, as in 64Mi")
    return quantity


def mebibytes(text: object, scales: dict[str, int]) -> str:
    """Read a size in a format whose units have meanings of their own. `scales` gives the MiB in each unit."""
    number, unit = split_size(text)
    if unit not in scales:
        raise ValueError(f"{text!r} is not an amount of memory. Write it like 512MB or 16GB")
    if (amount := math.ceil(number * scales[unit])) < LEAST_MEMORY >> 20:
        raise ValueError(f"{text!r} is under the {LEAST_MEMORY >> 20} MiB that a task needs. Give a unit, as in 16GB")
    return f"{amount}Mi"


def cpus(text: object) -> str:
    spelt = str(text).strip().lower()
    with suppress(ValueError):
        if re.fullmatch(r"[\d.]{1,12}m?", spelt) and (amount := parse_quantity(spelt)) >= Decimal("0.001"):
            return str(int(amount)) if amount == int(amount) else f"{int(amount * 1000)}m"
    raise ValueError(f"{text!r} is not a number of CPUs. Write it like 4 or 0.5")


def duration(text: object) -> int:
    """Return a length of time in seconds."""
    spelt = str(text).lower().replace(" ", "")
    if not re.fullmatch(r"\d{1,9}|(\d{1,9}(\.\d+)?[smhd])+", spelt):
        raise ValueError(f"{text!r} is not a length of time. Write it like 90s, 15m or 1h30m")
    return round(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(\D?)", spelt)))
