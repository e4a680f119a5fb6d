"""Reads the errors of NVIDIA's driver from the kernel's log."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A record is its level, its number, microseconds since the boot, flags, and the text.
RECORD = re.compile(
    r"(?P<level>\d+),(?P<number>\d+),(?P<micros>\d+),[^;]*;(?:NVRM|nvidia-nvswitch\d+): (?P<switch>S?)Xid "
    r"\((?:PCI:)?(?P<bus>[0-9a-fA-F]+:[0-9a-fA-F]+:[0-9a-fA-F]+)[^)]*\): (?P<code>\d+),? *(?P<text>.*)"
)
# Higher levels are for what programs write there.
KERNEL_LEVELS = 8
RECORD_BYTES, POLL_SECONDS = 8192, 0.5


class Xid(NamedTuple):
    number: int
    seconds_since_boot: float
    is_of_switch: bool
    bus: tuple[int, ...]
    code: int
    text: str


def bus_address(text: str) -> tuple[int, ...]:
    """The log writes 0000:17:00 where NVML writes 00000000:17:00.0."""
    return tuple(int(part, 16) for part in text.partition(".")[0].split(":") if part)


def parse(record: str) -> Xid | None:
    if not (found := RECORD.match(record)) or int(found["level"]) >= KERNEL_LEVELS:
        return None
    when, bus = int(found["micros"]) / 1e6, bus_address(found["bus"])
    return Xid(int(found["number"]), when, bool(found["switch"]), bus, int(found["code"]), found["text"])


def follow(path: Path) -> Iterator[Xid]:
    """Yield all that the log still holds, and then each new error."""
    while True:
        with suppress(OSError), path.open("rb", buffering=0) as file:
            rest = b""
            while os.fstat(file.fileno()).st_nlink:
                with suppress(BrokenPipeError):  # The kernel has overwritten records that were not read yet.
                    if not (data := file.read(RECORD_BYTES)):
                        time.sleep(POLL_SECONDS)
                    *records, rest = (rest + data).split(b"\n")
                    yield from filter(None, (parse(record.decode(errors="replace")) for record in records))
        time.sleep(4 * POLL_SECONDS)
