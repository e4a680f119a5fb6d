"""Follows links on the volume, where users can make any, also ones that lead in a circle."""

import errno
import os
from pathlib import Path

MOST_LINKS = 40


def resolved(path: Path) -> Path:
    """Return the path without links, other than one that leads back to itself.

    Path.resolve raises at such a link. os.path.realpath stops at it, and leaves any later links as they are.
    """
    text = os.fspath(path)
    for _ in range(MOST_LINKS):
        if text == (text := os.path.realpath(text)):
            return Path(text)
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
