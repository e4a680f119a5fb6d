"""A client of the user's file service, which serves their volume from behind the API server."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import urllib3

from jobkit.api import Api
from jobkit.errors import Forbidden, InvalidJob, JobkitError, NotFound, Unavailable
from jobkit.model import FILE_SERVICE, TOKEN_HEADER, Json
from jobkit.progress import Advance, Progress
from jobkit_transfer import project

BLOB_HEADER_BYTES = 80


class Part(NamedTuple):
    start: int
    data: bytes
    file_size: int


def _read(path: Path, size: int, advance: Advance) -> Iterator[bytes]:
    """Yield exactly `size` bytes, which the request has already promised."""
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


class FileService:
    """Paths are relative to the volume's top, which tasks see as /jobkit."""

    def __init__(self, api: Api, progress: Progress) -> None:
        self._api, self._progress = api, progress

    @cached_property
    def _token(self) -> str:
        return self._api.secret(FILE_SERVICE, "token")

    def _send(self, route: str, query: Json | None = None, body: Any = None, size: int = 0) -> urllib3.BaseHTTPResponse:
        method, path = route.split()
        url = f"{self._api.namespace_path}/services/{FILE_SERVICE}/proxy{path}"
        headers = {TOKEN_HEADER: self._token, "Content-Length": str(size)}
        if isinstance(body, bytes):
            # On a connection that stays open, the API server closes a request's body once the reply begins. If its
            # proxy has yet to see that body's end, it then cuts the reply off. An upload's reply is too short for that.
            headers["Connection"] = "close"
        try:
            return self._api.send(method, url, query, body, headers)
        except Forbidden:
            # The token changes with the user's registry password, which a client that runs for long can outlast.
            if vars(self).pop("_token", None) != self._token and isinstance(body, bytes | None):
                return self._send(route, query, body, size)
            raise
        except Unavailable as error:
            if error.__cause__:
                raise
            raise Unavailable(
                f"Your file service does not answer ({error}). Try again, then tell your operator."
            ) from error

    def call(self, route: str, query: Json | None = None, body: Any = None, size: int = 0) -> Any:
        return self._api.json(self._send(route, query, body, size))

    def ask(self, route: str, question: object) -> Any:
        body = json.dumps(question).encode()
        return self.call(route, None, body, len(body))

    @contextmanager
    def pieces(self, route: str, question: object) -> Iterator[Callable[[], bytes | None]]:
        """Yield a function that reads a reply of several files. It ends each with b"", or None if it changed."""
        body, held = json.dumps(question).encode(), bytearray()
        chunks = self._api.chunks(reply := self._send(route, None, body, len(body)))

        def take(size: int) -> bytes:
            while len(held) < size:
                if (chunk := next(chunks, None)) is None:
                    raise Unavailable("Your file service's answer broke off. Try again.")
                held.extend(chunk)
            taken, held[:size] = bytes(held[:size]), b""
            return taken

        with closing(reply):
            yield lambda: None if (size := int.from_bytes(take(4), signed=True)) < 0 else take(size)

    def documents(self, route: str, question: object) -> Iterator[Any]:
        """Yield the parts of a reply that the service sends as it goes."""
        with self.pieces(route, question) as read:
            yield from map(json.loads, iter(lambda: read() or b"", b""))

    def last_values(self, metric: str, folders: list[str]) -> list[str | None]:
        return list(self.documents("POST /metrics", {"name": metric, "folders": folders}))

    def sizes(self, paths: list[str]) -> dict[str, int]:
        """Return the bytes that each file or folder takes."""
        sizes: Counter[str] = Counter()
        for part in self.documents("POST /sizes", paths) if paths else ():
            sizes[part["path"]] += part["bytes"]
        return sizes

    def listing(self, path: str = "", recursive: bool = False) -> list[Json]:
        """Return entries with name, folder and size. The first, named ".", is the path itself."""
        return list(self.call("GET /listing", {"path": f"/{path}", **({"recursive": 1} if recursive else {})}))

    def touch(self, path: str) -> None:
        self.call("PUT /file", {"path": f"/{path}"})

    def upload_snapshot(self, snapshot: project.Snapshot, what: str = "files") -> str:
        # The listing goes last, so that one on the volume always has all its files.
        self.upload_blobs(
            snapshot.files, what, f"{snapshot.checksum}{len(snapshot.listing):016x}".encode() + snapshot.listing
        )
        return snapshot.checksum

    def read_listing(self, checksum: str) -> Json:
        return dict(self.call("GET /blobs/listing", {"checksum": checksum}))

    def missing_blobs(self, checksums: Iterable[str]) -> list[str]:
        return list(self.ask("POST /blobs/missing", list(checksums)))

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
            self.call("POST /blobs", None, blobs(advance), total + BLOB_HEADER_BYTES * len(sizes) + len(ending))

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

    def chunks(self, path: str) -> Iterator[bytes]:
        return self._api.chunks(self._send("GET /file", {"path": f"/{path}"}))

    def open(self, path: str) -> tuple[int, Iterator[bytes]]:
        """Return a file's size now, and that many bytes of it."""
        reply = self._send("GET /file", {"path": f"/{path}"})
        return int(reply.headers["Content-Length"]), self._api.chunks(reply)

    def part(self, path: str, length: int, end: int | None = None) -> Part:
        """Return the bytes before `end`, or before the file's end, however long the file is."""
        reply = self.ask("POST /file/part", {"path": path, "length": length, "end": end})
        return Part(reply["start"], reply["data"].encode("latin-1"), reply["size"])

    def search(self, path: str, text: str, start: int = 0) -> Json:
        """Return the `lines` that have the text, each with its `end`, and where to go on from as `next`."""
        return dict(self.ask("POST /file/search", {"path": path, "text": text, "start": start}))

    def room(self) -> Json:
        """Return `quotaBytes`, `usedBytes` and `freeBytes` at once. Without a quota, the first two are None."""
        return dict(self.call("GET /room"))

    def store(self, path: str, chunks: Iterable[bytes], size: int) -> None:
        self.call("PUT /file", {"path": f"/{path}"}, chunks, size)

    def make_folder(self, path: str) -> None:
        self.call("PUT /folder", {"path": f"/{path}"})

    def read(self, path: str) -> bytes:
        return b"".join(self.chunks(path))

    def is_folder(self, path: str) -> bool:
        try:
            return bool(self.listing(path)[0]["folder"])
        except NotFound:
            return False
