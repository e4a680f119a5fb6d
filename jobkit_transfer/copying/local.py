"""Describes this machine's files as the entries of a tree."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from jobkit.model import Json
from jobkit.model.volume import PARTIAL_COPY


def describe(path: Path, name: str, follow: bool = False) -> Json | None:
    """Return None if nothing is there. A pipe, a socket or a device has the kind "special"."""
    try:
        found = path.stat() if follow and path.exists() else path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    entry = {"name": name, "mtime": found.st_mtime_ns}
    if stat.S_ISLNK(found.st_mode):
        return entry | {"kind": "link", "link": os.readlink(path)}
    entry["mode"] = found.st_mode & 0o777
    if stat.S_ISREG(found.st_mode):
        return entry | {"kind": "file", "size": found.st_size}
    return entry | {"kind": "folder" if stat.S_ISDIR(found.st_mode) else "special"}


def scan(path: Path, follow_links: bool, name: str = ".", above: tuple[Path, ...] = ()) -> Iterator[Json]:
    """The top is always followed. A link to a folder above it never is, since that would not end."""
    follow = name == "." or (follow_links and Path(os.path.realpath(path)) not in above)
    if entry := describe(path, name, follow):
        yield entry
        if entry["kind"] == "folder":
            above = (*above, path.resolve())
            for child in sorted(it for it in os.listdir(path) if not it.startswith(PARTIAL_COPY)):
                yield from scan(path / child, follow_links, child if name == "." else f"{name}/{child}", above)
