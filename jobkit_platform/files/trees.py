"""The volume's end of `jobkit cp`: many files in one request, with their links, times and modes."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from jobkit.model import Json
from jobkit.model.volume import INTERNAL, PARTIAL_COPY, VOLUME
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import replacing, scratch_beside
from jobkit_platform.files.links import resolved
from jobkit_platform.files.volume import ServedVolume

CHUNK_BYTES = 1 << 20
# One of these ends each file that is read.
WHOLE, CHANGED = b"", None


def scan(volume: ServedVolume, path: str, links: str = "keep", fresh: bool = False) -> Json:
    """List the path itself, named ".", and all below it, each folder before what it holds.

    `links` is "keep", "follow", or "portable", which mends those that would lead nowhere on another machine.
    `fresh` says that a job may be writing there, so that the files' ages matter.
    """
    top, entries = volume.look_up(path), []
    top.stat()

    def visit(place: Path, name: str, above: tuple[Path, ...]) -> None:
        found = place.lstat()
        if stat.S_ISLNK(found.st_mode):
            link, real = os.readlink(place), _behind(volume, place)
            if links == "portable" and real and os.path.isabs(link) and real.is_relative_to(top):
                link = os.path.relpath(real, place.parent)
            outside = links == "portable" and os.path.isabs(link) and real and real.is_file()
            if real and real not in above and (outside or links == "follow"):
                return visit(real, name, above)
            entries.append({"name": name, "kind": "link", "link": link, "mtime": found.st_mtime_ns})
        elif stat.S_ISDIR(found.st_mode):
            entries.append(_describe(name, "folder", found))
            for child in sorted(place.iterdir()):
                if child != volume.root / INTERNAL and not nfs.SILLY_NAME.fullmatch(child.name):
                    with nfs.unless_vanished():
                        visit(child, child.name if name == "." else f"{name}/{child.name}", (*above, place))
        elif stat.S_ISREG(found.st_mode):
            found = nfs.fresh_stat(place)
            entries.append(_describe(name, "file", found) | {"size": found.st_size, "inode": found.st_ino})
        return None

    visit(top, ".", ())
    return {"entries": entries, "now": volume.now_ns() if fresh else time.time_ns()}


def _describe(name: str, kind: str, found: os.stat_result) -> Json:
    return {"name": name, "kind": kind, "mode": found.st_mode & 0o777, "mtime": found.st_mtime_ns}


def _behind(volume: ServedVolume, link: Path) -> Path | None:
    """Return what a link leads to, if that is on the volume."""
    with suppress(OSError, RuntimeError):
        target = link.parent / os.readlink(link)
        if target.is_relative_to(VOLUME):
            target = volume.root / target.relative_to(VOLUME)
        real = volume.look_up(os.path.relpath(resolved(target), volume.root))
        return real if real.exists() else None
    return None


def resolve(volume: ServedVolume, paths: list[str]) -> list[str]:
    """Return the paths with no links in them. One that leaves the volume stays as it is."""

    def real(path: str) -> str:
        with suppress(OSError, RuntimeError):
            return str(volume.path(path).relative_to(volume.root))
        return path

    return list(map(real, paths))


def read(volume: ServedVolume, path: str, files: list[Json]) -> Iterator[bytes | None]:
    """Yield each file's bytes from its `offset` to its `size`, and then WHOLE or CHANGED."""
    for wanted in files:
        try:
            with volume.path(_locate(volume, path, wanted["name"])).open("rb") as file:
                left = wanted["size"] - file.seek(wanted["offset"])
                while left and _is_as_listed(file.fileno(), wanted) and (chunk := file.read(min(left, CHUNK_BYTES))):
                    left -= len(chunk)
                    yield chunk
                outcome = WHOLE if not left and _is_as_listed(file.fileno(), wanted) else CHANGED
        except OSError as error:
            if error.errno not in (*nfs.VANISHED, errno.EISDIR, errno.ENOTDIR):
                raise
            outcome = CHANGED
        yield outcome


def read_whole(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
    yield WHOLE


def _locate(volume: ServedVolume, top: str, name: str) -> str:
    place = volume.path(top)
    for part in PurePosixPath(name).parts:
        place = ((place / part).is_symlink() and _behind(volume, place / part)) or place / part
    return str(place.relative_to(volume.root))


def _is_as_listed(descriptor: int, wanted: Json) -> bool:
    found = os.fstat(descriptor)
    if wanted.get("growing"):
        return bool(found.st_size >= wanted["size"])
    return (found.st_size, found.st_mtime_ns) == (wanted["size"], wanted["mtime"])


class Writer:
    """Applies one request's entries below `top`. A file takes its place only once it is whole."""

    def __init__(self, volume: ServedVolume, top: str) -> None:
        self._volume, self._top = volume, PurePosixPath("/", top)
        self._folders: dict[PurePosixPath, Path] = {}

    def apply(self, entry: Json, receive: Callable[[int], Iterator[bytes]]) -> None:
        place = self._place(entry)
        if entry["kind"] == "folder":
            if place.is_symlink():
                place.unlink()
            nfs.make_folders(place)
            self._stamp(place, entry)
        elif entry["kind"] == "link":
            scratch = scratch_beside(place)
            scratch.symlink_to(entry["link"])
            self._put(scratch, place, entry)
            self._folders.clear()
        elif "offset" in entry:
            self._store(place, entry, receive(entry["size"] - entry["offset"]))
        else:
            self._stamp(place, entry)

    def _place(self, entry: Json) -> Path:
        """Return where an entry goes. If a link is there, the link is replaced and what it leads to is spared."""
        path: PurePosixPath = self._top / entry["name"]
        if entry["name"] == "." and entry["kind"] == "folder":
            nfs.make_folders((place := self._volume.look_up(str(path))).parent)
            return place
        if path.parent not in self._folders:
            self._folders[path.parent] = self._volume.path(str(path.parent))
            nfs.make_folders(self._folders[path.parent])
        place = self._folders[path.parent] / path.name
        if path.name in ("", "..") or place == self._volume.root / INTERNAL:
            raise PermissionError(f"{path} cannot be written")
        return place

    def _store(self, place: Path, entry: Json, chunks: Iterator[bytes]) -> None:
        """Write a file. If it has a `partial` name, what has arrived is kept, so that a later request can go on."""
        partial = entry.get("partial")
        if partial and not (partial.startswith(PARTIAL_COPY) and "/" not in partial):
            raise ValueError(f"{partial!r} is no name for a partial copy")
        scratch = place.with_name(partial) if partial else scratch_beside(place)
        for outdated in place.parent.glob(f"{partial.rpartition('-')[0]}-*") if partial else ():
            if outdated != scratch:
                outdated.unlink(missing_ok=True)
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
                if file.seek(0, os.SEEK_END) < file.seek(entry["offset"]):
                    raise ValueError(f"another copy is writing {entry['name']}; try again")
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
        except BaseException as error:
            # A full volume needs the room more than a later copy needs the head start.
            if not partial or (isinstance(error, OSError) and not isinstance(error, ConnectionError | TimeoutError)):
                scratch.unlink(missing_ok=True)
            raise
        self._put(scratch, place, entry)

    def _put(self, scratch: Path, place: Path, entry: Json) -> None:
        with replacing(place, scratch):
            self._stamp(scratch, entry)
            if place.is_dir() and not place.is_symlink():
                place.rmdir()

    @staticmethod
    def _stamp(place: Path, entry: Json) -> None:
        if "mode" in entry and not place.is_symlink():
            place.chmod(entry["mode"] & 0o777)
        if "mtime" in entry:
            os.utime(place, ns=(entry["mtime"], entry["mtime"]), follow_symlinks=False)
