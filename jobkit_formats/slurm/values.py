"""Reads the values of sbatch's options. Each reader raises ValueError with the right way to write one."""

import math
import re

from jobkit.model.slurm import gpus_in

MEBIBYTES = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2}
# These are Linux's numbers, which the user's own system may not share.
SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "ABRT": 6, "KILL": 9, "USR1": 10, "USR2": 12, "ALRM": 14, "TERM": 15}
SIGNALS |= {"CONT": 18, "STOP": 19, "TSTP": 20, "URG": 23, "XCPU": 24}
DEFAULT_SIGNAL_SECONDS = 60
EVENTS = {"BEGIN": ["start"], "END": ["end", "fail"], "FAIL": ["fail"], "REQUEUE": ["preempt"], "NONE": ["never"]}
EVENTS["ALL"] = ["start", "end", "fail", "preempt"]


def count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,7}", text) or not int(text):
        raise ValueError(f"{text[:40]!r} is not a number from 1 up")
    return int(text)


def nodes(text: str) -> tuple[int, int]:
    """Return the least and the most."""
    least, _, most = text.partition("-")
    if count(least) > count(most or least):
        raise ValueError(f"{text} is an empty range. Write LEAST-MOST")
    return count(least), count(most or least)


def gpus(text: str) -> tuple[int, str]:
    """Return the number and the type in [TYPE:]N, or in a list of those."""
    if not re.fullmatch(r"(([^:,\s]+:)*[0-9]{1,6}(,|$))+", text):
        raise ValueError(f"{text[:40]!r} is no number of GPUs. Write N or TYPE:N")
    return gpus_in(",".join(f"gpu:{item}" for item in text.split(",")))


def resources(text: str) -> tuple[int, str]:
    """Return the number and the type of the GPUs in a --gres list."""
    if not re.fullmatch(r"[\w.:,=/+-]*", text, re.ASCII):
        raise ValueError(f"{text[:40]!r} is no list of resources. Write gpu:N or gpu:TYPE:N")
    return gpus_in(text)


def mebibytes(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,12})(?:([kmgt])i?b?)?", text.lower())):
        raise ValueError(f"{text[:40]!r} is no amount of memory. Write it like 4000M or 16G")
    return math.ceil(int(found[1]) * MEBIBYTES[found[2] or ""])


def seconds(text: str) -> int:
    """Return a time limit, rounded up to minutes. 0 is none."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return 0
    if not (found := re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)):
        raise ValueError(f"{text[:40]!r} is no time. Write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS")
    parts = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    total = int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return math.ceil(total / 60) * 60


def signal(text: str) -> dict[str, object]:
    found = re.fullmatch(r"(?:([RB]{1,2}):)?(?:SIG)?([A-Z]+[12]?|[0-9]{1,2})(?:@([0-9]{1,5}))?", text.upper())
    if not found or not 0 < (number := int(found[2]) if found[2].isdecimal() else SIGNALS.get(found[2], 0)) < 65:
        raise ValueError(f"{text[:40]!r} is no signal. Write it like USR1@90 or B:TERM@60")
    before = int(found[3] or DEFAULT_SIGNAL_SECONDS)
    return {"number": number, "seconds": before, "isForTheScript": "B" in (found[1] or "")}


def events(text: str) -> list[str]:
    """Slurm's other types are about its own limits and stages, and sbatch passes over a name that it does not know."""
    return list(dict.fromkeys(event for name in text.upper().split(",") for event in EVENTS.get(name.strip(), ())))
