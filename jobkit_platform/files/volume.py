"""A user's volume, as the file service sees it."""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from jobkit.model.volume import ARCHIVES, INTERNAL, MEMOS, RUNTIME, RUNTIMES, TRASH
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import FULL, blob_path, replacing
from jobkit_platform.files import retention
from jobkit_platform.files.links import resolved

INSTALL_RETRY_SECONDS = 10


def _write(path: Path, chunks: Iterable[bytes]) -> str:
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            checksum.update(chunk)
        file.flush()
        os.fsync(file.fileno())
    return checksum.hexdigest()


def _mark_as_used(blob: Path) -> bool:
    """Renew the blob's time, which the retention rule goes by. Return whether the blob exists."""
    try:
        os.utime(blob)
    except FileNotFoundError:
        return False
    return True


def _checked(checksum: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", checksum):
        raise ValueError(f"{checksum!r} is not a SHA-256 checksum")
    return checksum


class ServedVolume:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def path(self, name: str) -> Path:
        path = resolved(self.root / name.lstrip("/"))
        if not path.is_relative_to(self.root):
            raise PermissionError(f"{name} leads out of your volume")
        if path.is_relative_to(self.root / INTERNAL):
            raise PermissionError(f"{INTERNAL} belongs to jobkit")
        return path

    def look_up(self, name: str) -> Path:
        """Return `path`, as it is now. A task on another host may have only just made it."""
        nfs.refresh(self.root / name.lstrip("/"))
        nfs.refresh(path := self.path(name))
        return path

    def open(self, name: str) -> IO[bytes]:
        """Open a plain file to read. A named pipe would never answer."""
        if (path := self.look_up(name)).exists() and not path.is_file():
            raise ValueError(f"{name} is not a file")
        return path.open("rb")

    def now_ns(self) -> int:
        """Return the time by the file server's clock, which stamps the files and may differ from this host's."""
        try:
            os.utime(self.root / INTERNAL)
            return (self.root / INTERNAL).stat().st_mtime_ns
        except OSError:
            return time.time_ns()

    def install_runtime(self, source: Path) -> None:
        """Put the supervisor where tasks start it from. Running tasks keep the version that they have."""
        contents = hashlib.sha256()
        for path in sorted(source.rglob("*")):
            contents.update(path.read_bytes() if path.is_file() else b"")
        version = self.root / RUNTIMES / contents.hexdigest()[:12]
        if not nfs.exists(version):
            with replacing(version) as scratch:
                scratch.mkdir()
                # The error from shutil.copytree would hide that the volume is full.
                for path in sorted(source.rglob("*")):
                    copy = scratch / path.relative_to(source)
                    copy.mkdir() if path.is_dir() else shutil.copy(path, copy)
                nfs.flush_tree(scratch)
        if (current := version.with_name(Path(RUNTIME).name)).resolve() != version:
            with replacing(current) as link:
                link.symlink_to(version.name)
        # These are needed when the volume is full: to delete files, and for a kubelet to start a pod.
        for folder in (TRASH, ARCHIVES):
            nfs.make_folders(self.root / folder)

    def install_runtime_when_there_is_room(self, source: Path) -> None:
        """On a full volume the file service must start all the same, because it is how its user makes room."""
        try:
            self.install_runtime(source)
        except OSError as error:
            if error.errno not in FULL:
                raise
            print(f"the volume is full, so the supervisor is installed later: {error}", file=sys.stderr)
            retry = threading.Timer(INSTALL_RETRY_SECONDS, self.install_runtime_when_there_is_room, [source])
            retry.daemon = True
            retry.start()

    def missing_blobs(self, checksums: list[str]) -> list[str]:
        return [checksum for checksum in checksums if not _mark_as_used(self.blob(checksum))]

    def apply_retention(self, order: dict[str, Any]) -> list[str]:
        return retention.sweep(self.root, order["keep"], order["ages"], order["code"])

    def store_blob(self, checksum: str, chunks: Iterable[bytes]) -> None:
        with replacing(self.blob(checksum)) as scratch:
            if _write(scratch, chunks) != checksum:
                raise ValueError("a file changed while it was being uploaded; try again")

    def blob(self, checksum: str) -> Path:
        return blob_path(self.root, _checked(checksum))

    def read_listing(self, checksum: str) -> object:
        return json.loads(self.blob(checksum).read_bytes())

    def remember(self, key: str, memo: dict[str, Any]) -> None:
        with replacing(self.root / MEMOS / _checked(key)) as scratch:
            _write(scratch, [json.dumps(memo).encode()])

    def recall(self, key: str) -> dict[str, Any] | None:
        """Return a memo if all the blobs that it names still exist. This counts as a use of those blobs."""
        path = self.root / MEMOS / _checked(key)
        if not _mark_as_used(path):
            return None
        memo: dict[str, Any] = json.loads(path.read_bytes())
        return None if self.missing_blobs(memo.get("blobs", [])) else memo

    def store(self, name: str, chunks: Iterable[bytes], executable: bool) -> None:
        with replacing(self.path(name)) as scratch:
            _write(scratch, chunks)
            scratch.chmod(0o777 if executable else 0o666)

    def delete(self, name: str) -> None:
        self.look_up(name)
        # The last part is not resolved: deleting a link must not delete what it points to.
        path = self.path(str(Path(name).parent)) / Path(name).name
        if resolved(path) == self.root or path.name == "..":
            raise PermissionError("name a file or a folder, not the whole volume")
        if path.is_dir() and not path.is_symlink():
            self._delete_folder(path)
        else:
            path.unlink()
        retention.empty_trash(self.root)

    def _delete_folder(self, folder: Path) -> None:
        """NFS keeps a deleted file in its folder while this host has it open. Such a folder goes to the trash."""
        try:
            shutil.rmtree(folder)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOTEMPTY, *nfs.VANISHED):
                raise
            shutil.rmtree(folder, ignore_errors=True)
            nfs.make_folders(self.root / TRASH)
            with suppress(FileNotFoundError):
                folder.rename(self.root / TRASH / uuid.uuid4().hex)

    def listing(self, name: str, recursive: bool) -> list[dict[str, Any]]:
        """List the path itself, named ".", then what is below it. Links are followed only to files on the volume."""
        top = self.look_up(name)
        top.stat()
        entries = []
        # Unlike glob, os.walk passes over a folder that another host has just deleted.
        levels = islice(os.walk(top), None if recursive else 1)
        below = (Path(place, it) for place, folders, files in levels for it in (*folders, *files))
        for path in [top, *sorted(it for it in below if not nfs.SILLY_NAME.fullmatch(it.name))]:
            with nfs.unless_vanished():
                target = resolved(path)
                inside = target.is_relative_to(self.root) and not target.is_relative_to(self.root / INTERNAL)
                if inside and (target.is_file() or target.is_dir()):
                    stat = nfs.fresh_stat(target)
                    entries.append(
                        {
                            "name": str(path.relative_to(top)),
                            "folder": target.is_dir(),
                            "size": stat.st_size,
                            "modified": int(stat.st_mtime),
                            "executable": bool(stat.st_mode & 0o100),
                        }
                    )
        return entries
