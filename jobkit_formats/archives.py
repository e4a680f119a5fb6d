"""Checks an archive before it is sent, so that a bad one fails here and not in a task."""

import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from jobkit.errors import InvalidJob

MAX_BYTES, MAX_UNPACKED_BYTES, MAX_FILES = 10 << 30, 32 << 30, 200_000
MAX_LINK_BYTES = 4096
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Member(NamedTuple):
    name: str
    size: int
    link: str | None


def _zip_members(path: Path) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InvalidJob(f"{path} has a password or unusual compression. Make it again with plain `zip -r`.")
            link = None
            if stat.S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as file:
                    link = file.read(MAX_LINK_BYTES).decode(errors="replace")
            yield Member(member.filename.replace("\\", "/"), member.file_size, link)


def _tar_members(path: Path, compressed: bool) -> Iterator[Member]:
    with tarfile.open(path, "r:gz" if compressed else "r:") as archive:
        sizes: dict[str, int] = {}
        for member in archive:
            # A hard link is unpacked as a copy of an earlier member.
            size = sizes.get(posixpath.normpath(member.linkname)) if member.islnk() else member.size
            if size is None:
                raise _leaves(path, member.name)
            sizes[posixpath.normpath(member.name)] = size
            yield Member(member.name, size, member.linkname if member.issym() else None)


def check(path: Path) -> set[str]:
    """Return the names in the archive. A link may be absolute, as a virtual environment's interpreter is."""
    if path.stat().st_size > MAX_BYTES:
        raise InvalidJob(f"{path} is over {MAX_BYTES >> 30} GiB. Copy data once with `jobkit cp` instead.")
    names, links, size = set(), set(), 0
    try:
        with path.open("rb") as file:
            mark = file.read(2)
        members = _zip_members(path) if mark == b"PK" else _tar_members(path, mark == b"\x1f\x8b")
        for count, member in enumerate(members, start=1):
            size += member.size
            if count > MAX_FILES or size > MAX_UNPACKED_BYTES:
                raise InvalidJob(f"{path} unpacks to over {MAX_FILES} files or {MAX_UNPACKED_BYTES >> 30} GiB.")
            name = posixpath.normpath(member.name)
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.link or ""))
            rooted = name.startswith("/") or (name[1:2] == ":" and PureWindowsPath(name).is_absolute())
            if rooted or ".." in member.name.split("/") or target.split("/")[0] == "..":
                raise _leaves(path, member.name)
            names.add(name)
            if member.link is not None:
                links.add(name)
    except DAMAGE as error:
        raise InvalidJob(f"{path} is not a whole zip, tar or tar.gz file ({error}). Make it again.") from error
    for name in names if links else ():
        if any(str(parent) in links for parent in PurePosixPath(name).parents):
            raise _leaves(path, name)
    return names


def _leaves(path: Path, name: str) -> InvalidJob:
    return InvalidJob(f"{path} holds {name[:200]!r}, which leads out of its folder. Make it again without that.")


def read(path: Path, names: tuple[str, ...], most: int) -> tuple[str, bytes] | None:
    """Return the name and the bytes of the first of these files that a zip file has."""
    try:
        with zipfile.ZipFile(path) as archive:
            for name in filter(set(archive.namelist()).__contains__, names):
                with archive.open(name) as file:
                    return name, file.read(most)
    except DAMAGE as error:
        raise InvalidJob(f"{path} is not a whole zip file ({error}). Make it again.") from error
    return None
