"""Finds the last value of a metric that a job has printed, or has written for TensorBoard."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import LOGS, OUTPUT
from jobkit_platform.common.portable import nfs
from jobkit_platform.files.volume import ServedVolume

TAIL_BYTES = 1 << 20
# A larger record holds an image or a histogram.
MAX_RECORD_BYTES = 1 << 16
# A percentage with a bar after it is the progress of a step that has the metric's name.
_NUMBER = r"[-+]?(?>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+|\.(?=e))?|\.\d+)(?:e[-+]?\d+)?(?!%\|)%?|nan\b|-?inf\b"
# After one of these, a name means another metric.
_QUALIFIER = r"(?:val|valid|validation|eval|evaluation|test|dev|best) +"
# These are the numbers of the fields in TensorFlow's Event, Summary, Summary.Value and TensorProto.
WALL_TIME, SUMMARY, VALUE, TAG, SIMPLE_VALUE, TENSOR, TENSOR_NUMBERS = 1, 5, 1, 1, 2, 8, (4, 5, 6)


def last_value(volume: ServedVolume, folder: str, name: str) -> str | None:
    """A printed value is returned as it was printed."""
    with suppress(OSError):
        top = volume.look_up(folder)
        return _printed(top, name) or _written(name, top, volume.look_up(f"{folder}/{OUTPUT}"))
    return None


def _printed(folder: Path, name: str) -> str | None:
    separator = r"""['"]?(?: *[:=] *| +)(?:[\w.]+\(|['"])?"""
    pattern = re.compile(rf"(?i)(?<![\w/.-])({_QUALIFIER})?{re.escape(name)}{separator}({_NUMBER})".encode())
    logs = [log for log in folder.glob(f"{LOGS}/*/*.log") if log.parent.name.isdigit() and not log.is_symlink()]
    for log in sorted(logs, key=lambda log: (-int(log.parent.name), len(log.name), log.name)):
        with nfs.unless_vanished(), log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            if found := pattern.findall(file.read()):
                plain = [value for qualifier, value in found if not qualifier]
                return str((plain[-1] if plain else found[-1][1]).decode())
    return None


def _written(name: str, *folders: Path) -> str | None:
    """The tag `train/loss` serves for `loss`, unless a tag is exactly that."""
    files = {Path(place, it) for top in folders for place, _, names in os.walk(top) for it in names if "tfevents" in it}
    best = None
    for path in (path for path in files if path.is_file() and not path.is_symlink()):
        # A file may end in half of a record, or be something else altogether.
        with suppress(OSError, IndexError, ValueError, struct.error):
            for when, tag, value in _scalars(path, name.encode()):
                if f"/{tag}".endswith(f"/{name}") and (best is None or (tag == name, when) >= best[0]):
                    best = (tag == name, when), value
    return None if best is None else f"{best[1]:.6g}"


def _scalars(path: Path, wanted: bytes) -> Iterator[tuple[float, str, float]]:
    with path.open("rb") as file:
        # A record is its length, a checksum, the event, and another checksum.
        while header := file.read(12):
            (size,) = struct.unpack("<Q4x", header)
            data = file.read(size) if size <= MAX_RECORD_BYTES else b""
            file.seek(size - len(data) + 4, os.SEEK_CUR)
            if wanted not in data or len(data) < size:
                continue
            event = dict(_fields(data))
            for value in (dict(_fields(it)) for number, it in _fields(event.get(SUMMARY, b"")) if number == VALUE):
                tensor = dict(_fields(value.get(TENSOR, b"")))
                number = value.get(SIMPLE_VALUE) or next((tensor[it] for it in TENSOR_NUMBERS if it in tensor), b"")
                if len(number) in (4, 8):
                    yield _float(event.get(WALL_TIME, bytes(8))), value.get(TAG, b"").decode(), _float(number)


def _float(data: bytes) -> float:
    return float(struct.unpack("<f" if len(data) == 4 else "<d", data)[0])


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each field of a protocol buffer, apart from whole numbers. The service is too small for that library."""
    position = 0

    def varint() -> int:
        nonlocal position
        number = shift = 0
        while True:
            byte, position = message[position], position + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    while position < len(message):
        number, kind = divmod(varint(), 8)
        size = {1: 8, 5: 4}.get(kind) or varint()
        if kind:
            yield number, message[position : position + size]
            position += size
