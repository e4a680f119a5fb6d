"""Reads a part of a file, and searches one, so that a long log need not travel."""

import os
import re
from typing import Any

from jobkit_platform.files.volume import ServedVolume

MAX_PART_BYTES, BLOCK_BYTES, SEARCHED_BYTES = 1 << 20, 1 << 20, 1 << 30
MAX_MATCHES, CONTEXT_BYTES = 200, 300
REDRAWN = re.compile(rb"\r[\r ]*[^\r\n ]")


def part(volume: ServedVolume, path: str, length: int, end: int | None) -> dict[str, Any]:
    with volume.open(path) as file:
        size = file.seek(0, os.SEEK_END)
        end = size if end is None else max(0, min(end, size))
        start = file.seek(max(0, end - max(0, min(length, MAX_PART_BYTES))))
        # Latin-1 carries any bytes through JSON unchanged.
        return {"start": start, "data": file.read(end - start).decode("latin-1"), "size": size}


def search(volume: ServedVolume, path: str, text: str, start: int) -> dict[str, Any]:
    """Find plain text, in any case of the letters A to Z. Of a progress bar, only its last state counts."""
    wanted, lines, place = text.encode().lower(), list[dict[str, Any]](), max(0, start)
    with volume.open(path) as file:
        while wanted and len(lines) < MAX_MATCHES and place < start + SEARCHED_BYTES:
            before = file.seek(max(0, place - CONTEXT_BYTES))
            block = file.read(CONTEXT_BYTES + BLOCK_BYTES + len(wanted) + CONTEXT_BYTES)
            folded, position = block.lower(), place - before
            limit = position + BLOCK_BYTES
            if len(block) <= position:
                return {"lines": lines, "next": None}
            while len(lines) < MAX_MATCHES and 0 <= (found := folded.find(wanted, position)) < limit:
                left = block[max(0, found - CONTEXT_BYTES) : found].replace(b"\r", b"\n").rpartition(b"\n")[2]
                right = block[found : found + len(wanted) + CONTEXT_BYTES].replace(b"\r", b"\n").partition(b"\n")[0]
                position = found + max(1, len(right))
                if not REDRAWN.match(block, position):
                    lines.append({"text": (left + right).decode(errors="replace"), "end": before + position})
            place = before + (position if len(lines) == MAX_MATCHES else max(position, limit))
    return {"lines": lines, "next": place if wanted else None}
