"""Unpacks zip and tar files. Links are made last, so that no file is written through one."""

import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

UTF8_NAMES = 0x800
# An archive made on Windows has lost its execute bits.
PROGRAM_MARKS = (b"#!", b"\x7fELF")


class _Target:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders = {root}
        self.links: dict[Path, str] = {}

    def path(self, name: str) -> Path:
        relative = PurePosixPath(name)
        if relative.is_absolute() or ".." in relative.parts:
            raise OSError(f"{name} lies outside its archive's folder")
        return self._root / relative

    def folder(self, path: Path) -> None:
        if path not in self._folders:
            if not path.resolve().is_relative_to(self._root):
                raise OSError(f"{os.path.relpath(path, self._root)} lies outside its archive's folder")
            path.mkdir(parents=True, exist_ok=True)
            self._folders.add(path)

    def file(self, path: Path, mode: int, source: IO[bytes]) -> None:
        self.folder(path.parent)
        start = source.read(4)
        mode = 0o777 if mode & stat.S_IXUSR or start.startswith(PROGRAM_MARKS) else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
            file.write(start)
            shutil.copyfileobj(source, file, 1 << 20)


def _unzip(file: Path, target: _Target) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name, mode = member.filename, member.external_attr >> 16
            if not member.flag_bits & UTF8_NAMES:  # macOS writes UTF-8 without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            name = name.replace("\\", "/")
            if name.endswith("/"):
                target.folder(target.path(name))
            elif stat.S_ISLNK(mode):
                target.links[target.path(name)] = os.fsdecode(archive.read(member))
            else:
                with archive.open(member) as source:
                    target.file(target.path(name), mode, source)


def _untar(file: Path, target: _Target) -> None:
    with tarfile.open(file) as archive:
        for member in archive:
            if member.isdir():
                target.folder(target.path(member.name))
            elif member.issym():
                target.links[target.path(member.name)] = member.linkname
            elif source := archive.extractfile(member):
                target.file(target.path(member.name), member.mode, source)


def extract(file: Path, folder: Path) -> None:
    target = _Target(folder.resolve())
    with file.open("rb") as opened:
        is_zip = opened.read(2) == b"PK"
    try:
        (_unzip if is_zip else _untar)(file, target)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise OSError(f"an archive is damaged ({error}); make it again") from error
    for path, destination in target.links.items():
        target.folder(path.parent)
        path.symlink_to(destination)
