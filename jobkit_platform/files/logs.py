"""Reads the logs that tasks keep on the volume."""

import os
from pathlib import Path
from typing import IO, Any

from jobkit.model.volume import CUT_LOG_SUFFIX, LOGS
from jobkit_platform.common.portable import nfs
from jobkit_platform.files.volume import ServedVolume

MAX_REPLY_BYTES, BLOCK_BYTES = 4 << 20, 1 << 16


def read_logs(
    volume: ServedVolume, folder: str, offsets: dict[str, int], pattern: str, tail: int | None
) -> dict[str, Any]:
    """Return what was added to each log, oldest attempt first. `tail` applies to logs with no offset yet."""
    logs = volume.look_up(f"{folder}/{LOGS}")
    # Each folder is listed. A glob would ask for a plain name, which an NFS client may remember as missing.
    listed = {Path(place, name) for place, _, names in os.walk(logs) for name in names if Path(place).parent == logs}
    files = [path for path in listed if path.parent.name.isdigit() and path.relative_to(logs).match(pattern)]
    chunks, budget = [], MAX_REPLY_BYTES
    for path in sorted(files, key=lambda path: (int(path.parent.name), len(path.name), path.name)):
        key = str(path.relative_to(logs))
        start, data = offsets.get(key, 0), b""
        with nfs.unless_vanished(), volume.path(f"{folder}/{LOGS}/{key}").open("rb") as file:
            start = offsets[key] if key in offsets else _start_of_tail(file, tail)
            file.seek(start)
            data = file.read(budget)
        budget -= len(data)
        # Latin-1 carries any bytes through JSON unchanged.
        chunks.append({"log": key, "offset": start + len(data), "data": data.decode("latin-1")})
        if not budget:
            break
        chunks[-1]["cut"] = path.with_suffix(CUT_LOG_SUFFIX) in listed
    return {"chunks": chunks, "more": not budget}


def _start_of_tail(file: IO[bytes], lines: int | None) -> int:
    """Return where the last lines begin. Only a newline ends a line, so a progress bar counts once."""
    if lines is None:
        return 0
    size = file.seek(0, os.SEEK_END)
    if not lines:
        return size
    end = size - 1  # The last line's own newline does not count.
    while end > 0:
        start = file.seek(max(0, end - BLOCK_BYTES))
        parts = file.read(end - start).rsplit(b"\n", lines)
        if len(parts) > lines:
            return start + len(parts[0]) + 1
        lines, end = lines - len(parts) + 1, start
    return 0
