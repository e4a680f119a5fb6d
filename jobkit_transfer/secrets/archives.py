"""Finds the secret files in an archive, and writes a copy of it that has links in their place."""

import copy
import gzip
import io
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from jobkit.errors import InvalidJob
from jobkit.progress import briefly
from jobkit_transfer.checksums import cache_folder
from jobkit_transfer.secrets import link_to, recognising

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ValueError, RuntimeError)
MAX_DEPTH = 3
# A larger archive is searched once, and not at every submit.
QUICK_BYTES = 8 << 20


def is_secret(name: str, data: bytes, depth: int = 0) -> bool:
    """An archive that is sent as a plain file is as secret as what it holds."""
    if name.lower().endswith(SUFFIXES):
        return depth < MAX_DEPTH and any(_search(io.BytesIO(data), depth + 1))
    return recognising.holds_secret(name, data)


def secrets_in(archive: Path, checksum: str) -> dict[str, bytes]:
    mark, is_large = cache_folder() / "no-secrets-1" / checksum, archive.stat().st_size > QUICK_BYTES
    if is_large and os.path.exists(mark):
        return {}
    with archive.open("rb") as file:
        found = dict(_search(file, 0))
    if is_large and not found:
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    return found


def check_large(path: Path, checksum: str, ignore_file: str) -> None:
    """An archive that a program opens by itself cannot be changed, and this one cannot travel in a Secret either."""
    if inside := secrets_in(path, checksum):
        raise InvalidJob(
            f"{path} holds secrets ({briefly(list(inside))}), and is too large for the job's Secret. Make it again "
            f"without them, or name it in {ignore_file}. Sent with --archive, it is unpacked without them."
        )


def is_large_archive(name: str, size: int) -> bool:
    return size > recognising.MAX_BYTES and name.lower().endswith(SUFFIXES)


def folder_of(checksum: str) -> str:
    """Jobs share an unpacked archive under any names, so its secret files go by its checksum."""
    return f".archives/{checksum[:16]}"


def _normal(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _is_zip(file: IO[bytes]) -> bool:
    mark = file.read(2)
    file.seek(0)
    return mark == b"PK"


def _search(file: IO[bytes], depth: int) -> Iterator[tuple[str, bytes]]:
    """`jobkit.formats` has refused a damaged archive that is to be unpacked. Any other is only a file."""
    with suppress(*DAMAGE):
        for name, data in _small_members(file):
            if is_secret(name, data, depth):
                yield name, data


def _small_members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    if _is_zip(file):
        with zipfile.ZipFile(file) as zipped:
            for member in zipped.infolist():
                is_link, name = stat.S_ISLNK(member.external_attr >> 16), _normal(member.filename)
                if not is_link and recognising.is_worth_reading(name, member.file_size):
                    yield name, zipped.read(member)
        return
    with tarfile.open(fileobj=file) as tarred:
        for entry in tarred:
            is_wanted = entry.isreg() and recognising.is_worth_reading(_normal(entry.name), entry.size)
            if is_wanted and (content := tarred.extractfile(entry)):
                yield _normal(entry.name), content.read()


def write_without(archive: Path, checksum: str, secret: dict[str, bytes], target: Path) -> None:
    """The same archive always gives the same copy, so that it is uploaded and unpacked once."""
    links = {name: link_to(f"{folder_of(checksum)}/{name}") for name in secret}
    with archive.open("rb") as file:
        (_rezip if _is_zip(file) else _retar)(file, links, target)


def _rezip(file: IO[bytes], links: dict[str, str], target: Path) -> None:
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            entry = copy.copy(member)
            entry.extra, entry._compresslevel = b"", 1  # type: ignore[attr-defined]
            if not member.flag_bits & 0x800:  # macOS writes UTF-8 without saying so.
                with suppress(UnicodeError):
                    entry.filename = member.filename.encode("cp437").decode()
            if link := links.get(_normal(member.filename)):
                entry.external_attr = (stat.S_IFLNK | 0o777) << 16
                new.writestr(entry, link)
                continue
            with old.open(member) as source, new.open(entry, "w") as content:
                shutil.copyfileobj(source, content, 1 << 20)


def _retar(file: IO[bytes], links: dict[str, str], target: Path) -> None:
    with (
        target.open("wb") as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) as packed,
        tarfile.open(fileobj=file) as old,
        tarfile.open(fileobj=packed, mode="w") as new,
    ):
        for member in old:
            if link := links.get(_normal(member.linkname if member.islnk() else member.name)):
                entry = tarfile.TarInfo(member.name)
                entry.type, entry.linkname = tarfile.SYMTYPE, link
                new.addfile(entry)
            else:
                new.addfile(member, old.extractfile(member) if member.isreg() else None)
