"""Shortens the output of progress bars, which redraw a line by starting it again with a carriage return."""

import re

REDRAW = re.compile(rb"\r(?!\n)")
# tqdm draws an inner bar on a line below, and then moves back up.
_INNER_BAR = re.compile(rb"(\n{1,9})(\r[^\n\r\x1b]*(?:\x1b\[[\d;]*m[^\n\r\x1b]*)*\r?)((?:\x1b\[A){1,9})")


def last_states(data: bytes) -> bytes:
    """Keep only the last thing drawn on each line. A carriage return stays before it if it replaced something."""
    return b"\n".join(map(_last_state, _INNER_BAR.sub(_in_place, data).split(b"\n")))


def _in_place(bar: re.Match[bytes]) -> bytes:
    """Drop the newlines that an inner bar takes back. Any other newline ended a line that the program printed."""
    return bar[1][bar[3].count(b"A") :] + bar[2]


def _last_state(line: bytes) -> bytes:
    states = line.split(b"\r")
    last = max((place for place, state in enumerate(states) if state.strip()), default=0)
    return b"\r" * bool(last) + states[last] + b"\r" * (last < len(states) - 1)
