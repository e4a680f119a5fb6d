"""The user's volume, through their file service behind the API server."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import urllib3

from jobkit.client import project
from jobkit.client.api import Api
from jobkit.client.progress import Progress
from jobkit.errors import InvalidJob, JobkitError, NotFound, Unavailable
from jobkit.model import FILE_SERVICE, TOKEN_HEADER, Json

PARALLEL_FILES = 4
BLOB_HEADER_BYTES = 80
Advance = Callable[[int], None]


def _read(path: Path, size: int, advance: Advance) -> Iterator[bytes]:
    """Exactly `size` bytes, which the request has already promised."""
    try:
        with path.open("rb") as file:
            while size and (chunk := file.read(min(size, 1 << 20))):
                size -= len(chunk)
                advance(len(chunk))
                yield chunk
    except OSError as error:
        raise JobkitError(f"Cannot read {path}: {error.strerror}.") from error
    if size:
        raise JobkitError(f"{path} shrank while it was being sent. Try again.")


def _memo_name(key: tuple[object, ...]) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()


class Volume:
    """Paths are relative to the volume's top, which tasks see as /jobkit."""

    def __init__(self, api: Api, progress: Progress) -> None:
        self._api, self._progress = api, progress

    @cached_property
    def _token(self) -> str:
        return self._api.secret(FILE_SERVICE, "token")

    def _send(self, route: str, query: Json | None = None, body: Any = None, size: int = 0) -> urllib3.BaseHTTPResponse:
        method, path = route.split()
        url = f"/api/v1/namespaces/{self._api.namespace}/services/{FILE_SERVICE}/proxy{path}"
        headers = {TOKEN_HEADER: self._token, "Content-Length": str(size)}
        try:
            return self._api.send(method, url, query, body, headers)
        except Unavailable as error:
            if error.__cause__:
                raise
            raise Unavailable(
                f"Your file service does not answer ({error}). Try again, then tell your operator."
            ) from error

    def _call(self, route: str, query: Json | None = None, body: Any = None, size: int = 0) -> Any:
        return self._api.json(self._send(route, query, body, size))

    def ask(self, route: str, question: object) -> Any:
        body = json.dumps(question).encode()
        return self._call(route, None, body, len(body))

    def listing(self, path: str = "", recursive: bool = False) -> list[Json]:
        """Entries with name, folder and size. The first, named ".", is the path itself."""
        entries: list[Json] = self._call(
            "GET /listing", {"path": f"/{path}", **({"recursive": 1} if recursive else {})}
        )
        return entries

    def touch(self, path: str) -> None:
        self._call("PUT /file", {"path": f"/{path}"})

    def delete(self, path: str) -> None:
        self._call("DELETE /file", {"path": f"/{path}"})

    def upload_code(
        self, code: Path | None, files: dict[str, Path] | None = None, archives: dict[str, Path] | None = None
    ) -> str:
        """Send what the volume does not have yet. Returns the checksum for spec.code."""
        return self.upload_snapshot(project.snapshot(code, self._progress, files, archives))

    def upload_snapshot(self, snapshot: project.Snapshot, what: str = "files") -> str:
        # The listing goes last, so that one on the volume always has all its files.
        self.upload_blobs(
            snapshot.files, what, f"{snapshot.checksum}{len(snapshot.listing):016x}".encode() + snapshot.listing
        )
        return snapshot.checksum

    def read_listing(self, checksum: str) -> Json:
        listing: Json = self._call("GET /blobs/listing", {"checksum": checksum})
        return listing

    def missing_blobs(self, checksums: Iterable[str]) -> list[str]:
        missing: list[str] = self.ask("POST /blobs/missing", list(checksums))
        return missing

    def upload_blobs(self, files: dict[str, Path], what: str, ending: bytes = b"") -> None:
        """Send those of the files, given by their checksums, that the volume does not have."""
        sizes = {checksum: files[checksum].stat().st_size for checksum in self.missing_blobs(files)}

        def blobs(advance: Advance) -> Iterator[bytes]:
            for checksum, size in sizes.items():
                yield f"{checksum}{size:016x}".encode()
                yield from _read(files[checksum], size, advance)
            yield ending

        total, progress = sum(sizes.values()), self._progress if files else Progress()
        with progress.step(f"Uploading {len(sizes)} of {len(files)} {what}", total) as advance:
            self._call("POST /blobs", None, blobs(advance), total + BLOB_HEADER_BYTES * len(sizes) + len(ending))

    def remember(self, memo: Json, *key: object) -> None:
        """Keep the result of slow work on the volume, where all of the user's machines and notebooks find it."""
        self.ask("POST /memos", {"key": _memo_name(key), "memo": memo})

    def recall(self, *key: object) -> Json | None:
        """Return what was remembered, provided that the volume still has all of its `blobs`."""
        try:
            memo: Json | None = self.ask("POST /memos/recall", {"key": _memo_name(key)})
        except InvalidJob as error:
            raise InvalidJob(
                "This cluster is too old to take packages or weights. Ask your operator to run the newer site.yml, or "
                "submit with --no-requirements and without --hf."
            ) from error
        return memo

    def read(self, path: str) -> bytes:
        return b"".join(self._api.chunks(self._send("GET /file", {"path": f"/{path}"})))

    def upload(self, source: Path, target: str) -> int:
        """As `cp -r` does: into `target` if that is a folder, otherwise as it. Returns the bytes copied."""
        if not source.exists():
            raise NotFound(f"{source} does not exist.")
        if target.endswith("/") or self._is_folder(target):
            target = f"{target}/{Path(os.path.abspath(source)).name}"
        paths = [path for path in (source, *source.rglob("*")) if path.is_file() or path.is_dir()]
        for path in paths:
            if re.search("[\ud800-\udfff]", str(path.relative_to(source.parent))):
                raise JobkitError(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it, or copy an archive.")
        for path in paths[1:]:
            if path.is_symlink() and path.is_dir():
                self._progress.note(f"{path} is a link to a folder, whose files are not copied.")

        def put(path: Path, advance: Advance) -> None:
            query: Json = {"path": str(PurePosixPath("/", target, path.relative_to(source).as_posix()))}
            if path.is_dir():
                self._call("PUT /folder", query)
                return
            stat = path.stat()
            query |= {"executable": 1} if stat.st_mode & 0o100 else {}
            self._call("PUT /file", query, _read(path, stat.st_size, advance), stat.st_size)

        return self._each(
            f"Uploading {source}", sum(path.stat().st_size for path in paths if path.is_file()), put, paths
        )

    def download(self, source: str, target: Path) -> int:
        """The reverse of `upload`."""
        entries = self.listing(source, recursive=True)
        if target.is_dir():
            target /= PurePosixPath(source).name

        def get(entry: Json, advance: Advance) -> None:
            path = target / entry["name"]
            if ".." in Path(entry["name"]).parts or Path(entry["name"]).is_absolute():
                raise JobkitError(f"The file service named {entry['name']}, which is outside {source}.")
            (path if entry["folder"] else path.parent).mkdir(parents=True, exist_ok=True)
            if not entry["folder"]:
                self._fetch(f"/{source}/{entry['name']}", path, 0o777 if entry["executable"] else 0o666, advance)

        return self._each(
            f"Downloading {source}", sum(entry["size"] for entry in entries if not entry["folder"]), get, entries
        )

    def _fetch(self, source: str, target: Path, mode: int, advance: Advance) -> None:
        def write(path: Path) -> None:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                for chunk in self._api.chunks(self._send("GET /file", {"path": source})):
                    advance(file.write(chunk))

        # /dev/stdout can be a link to a file.
        if target.exists() and (not target.is_file() or target.parent in (Path("/dev"), Path("/dev/fd"))):
            write(target)
            return
        scratch = target.with_name(f".partial-{os.getpid()}-{target.name[:200]}")
        try:
            write(scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)

    def _is_folder(self, path: str) -> bool:
        try:
            return bool(self.listing(path)[0]["folder"])
        except NotFound:
            return False

    def _each(self, description: str, total: int, move: Callable[[Any, Advance], None], items: Any) -> int:
        over = threading.Event()
        with self._progress.step(description, total) as advance, ThreadPoolExecutor(PARALLEL_FILES) as pool:

            def go_on(done: int) -> None:
                if over.is_set():
                    raise CancelledError
                advance(done)

            try:
                list(pool.map(lambda item: move(item, go_on), items))
            finally:  # after Ctrl-C or a failure, the files in flight end at their next chunk
                over.set()
                pool.shutdown(cancel_futures=True)
        return total
