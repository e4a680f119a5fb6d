"""Turns a log into the lines that a terminal would show, so that each progress bar is one line."""

import re

_TOKEN = re.compile(r"\x1b\[[\d;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[^\x00-\x08\x0a-\x1f\x7f]+|.", re.S)
_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")


def lines_of(text: str) -> list[str]:
    """As in `jobkit logs`, a redraw takes the place of the whole line, unless it is blank."""
    lines, row, is_redrawn = [""], 0, False
    for token in _TOKEN.findall(text):
        if token == "\n":
            row, is_redrawn = row + 1, True
            lines += [""] * (row == len(lines))
        elif token == "\r":
            is_redrawn = True
        elif token == "\b":
            lines[row] = lines[row][:-1]
        elif up := _UP.fullmatch(token):
            row, is_redrawn = max(0, row - int(up[1] or 1)), True
        elif token[0] == "\t" or (token[0] >= " " and token != "\x7f"):
            if not is_redrawn:
                lines[row] += token
            elif token.strip() or not lines[row]:
                lines[row], is_redrawn = token, False
    return lines if lines[-1] else lines[:-1]
