"""Prints log lines, and keeps each task's progress bar up to date below them."""

import shutil
import sys

MAX_BARS = 8
ERASE_LINE_ABOVE, NO_WRAP, WRAP = "\x1b[A\x1b[2K", "\x1b[?7l", "\x1b[?7h"


class Screen:
    def __init__(self) -> None:
        self._bars: dict[str, str] = {}

    def show(self, task: str, text: str, is_bar: bool) -> None:
        """A bar stays on one row, so that it is known how many rows to erase."""
        erased = ERASE_LINE_ABOVE * len(self._bars)
        if not is_bar:
            self._bars.pop(task, None)
        elif task in self._bars or len(self._bars) < min(MAX_BARS, shutil.get_terminal_size().lines - 2):
            self._bars[task] = text.replace("\x1b[A", "")
        bars = "".join(f"{NO_WRAP}{name} {bar}{WRAP}\n" for name, bar in self._bars.items())
        sys.stdout.write(erased + ("" if is_bar else f"{task} {text}\n") + bars)
        sys.stdout.flush()

    def keep_bars(self) -> None:
        """Leave the bars as they are, above what is printed next."""
        self._bars.clear()
