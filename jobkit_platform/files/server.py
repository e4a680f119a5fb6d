"""The file service's HTTP interface. It uses no framework: every user has a copy, so it must be small."""

import errno
import hmac
import json
import os
import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from jobkit.model import TOKEN_HEADER
from jobkit_platform.common.portable import nfs, room
from jobkit_platform.common.portable.storage import FULL
from jobkit_platform.files import excerpts, metrics, scrub, submitting, trees, usage
from jobkit_platform.files.logs import read_logs
from jobkit_platform.files.trees import CHUNK_BYTES
from jobkit_platform.files.volume import ServedVolume

# In an upload, each blob follows its checksum and its size, both in hexadecimal.
CHECKSUM_DIGITS, SIZE_DIGITS = 64, 16
# A slow reply is sent at least this often, so that its client keeps waiting.
SILENCE_SECONDS = 5


class FileServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, address: tuple[str, int], volume: ServedVolume, token: str) -> None:
        super().__init__(address, Handler)
        self.volume, self.token = volume, token


class Handler(BaseHTTPRequestHandler):
    server: FileServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 600

    def _handle(self) -> None:
        url = urlsplit(self.path)
        self._query = dict(parse_qsl(url.query, errors="surrogateescape"))
        self._unread = int(self.headers.get("Content-Length", 0))
        # RBAC guards the proxy, but other users' pods can reach this port directly.
        if not hmac.compare_digest(self.headers.get(TOKEN_HEADER, "").encode(), self.server.token.encode()):
            self.close_connection = True
            return self._reply({"message": "the file service's token is wrong"}, HTTPStatus.FORBIDDEN)
        try:
            return self._route(f"{self.command} {url.path}")
        except FileNotFoundError:
            named = f":{self._query['path'].lstrip('/')}" if "path" in self._query else "that"
            status, message = HTTPStatus.NOT_FOUND, f"{named} does not exist on your volume"
        except OSError as error:
            status = HTTPStatus.FORBIDDEN if isinstance(error, PermissionError) else HTTPStatus.CONFLICT
            message, root = error.strerror or str(error), self.server.volume.root
            if error.errno in FULL:
                message = room.explain(root, root, error.errno == errno.EDQUOT).message
            elif error.errno == errno.ESTALE:
                message = "a file was replaced meanwhile, or the file server has lost the volume; try again"
        except (ValueError, KeyError, TypeError) as error:
            status, message = HTTPStatus.BAD_REQUEST, str(error)
        # A client that is still sending would see a broken connection instead of the reason.
        while self._unread and (skipped := len(self.rfile.read(min(self._unread, CHUNK_BYTES)))):
            self._unread -= skipped
        return self._reply({"message": message}, status)

    do_GET = do_POST = do_PUT = do_DELETE = _handle

    def _route(self, route: str) -> None:
        volume, query = self.server.volume, self._query
        result: object = {}
        match route:
            case "POST /blobs/missing":
                result = volume.missing_blobs(self._read_json())
            case "POST /blobs":
                while self._unread:
                    checksum = self._read_all(CHECKSUM_DIGITS).decode()
                    volume.store_blob(checksum, self._read(int(self._read_all(SIZE_DIGITS), 16)))
            case "GET /blobs/listing":
                result = volume.read_listing(query["checksum"])
            case "POST /blobs/read":
                blobs = [volume.blob(checksum) for checksum in self._read_json()]
                return self._send_pieces(piece for blob in blobs for piece in trees.read_whole(blob))
            case "GET /uploads":
                result = scrub.uploads(volume)
            case "POST /scrub":
                result = scrub.scrub(volume, **self._read_json())
            case "POST /tree/scan":
                question = self._read_json()
                query["path"] = f"/{question['path']}"  # It is named if it does not exist.
                result = trees.scan(volume, **question)
            case "POST /tree/resolve":
                result = trees.resolve(volume, self._read_json())
            case "POST /tree/read":
                return self._send_pieces(trees.read(volume, **self._read_json()))
            case "POST /tree":
                writer = trees.Writer(volume, query["path"])
                while self._unread:
                    writer.apply(json.loads(self._read_all(int(self._read_all(SIZE_DIGITS), 16))), self._read)
            case "POST /memos":
                volume.remember(**self._read_json())
            case "POST /memos/recall":
                result = volume.recall(**self._read_json())
            case "GET /listing":
                result = volume.listing(query["path"], "recursive" in query)
            case "GET /file":
                return self._send_file(query["path"])
            case "POST /file/part":
                result = excerpts.part(volume, **self._read_json())
            case "POST /file/search":
                result = excerpts.search(volume, **self._read_json())
            case "GET /room":
                result = usage.room_left(volume)
            case "POST /submit":
                order = json.loads(self._read_all(int(self._read_all(SIZE_DIGITS), 16)))
                result = submitting.submit(volume, order, self._read)
            case "PUT /file":
                volume.store(query["path"], self._read(self._unread), "executable" in query)
            case "PUT /folder":
                nfs.make_folders(volume.path(query["path"]))
            case "DELETE /file":
                volume.delete(query["path"])
            case "POST /logs":
                result = read_logs(volume, **self._read_json())
            case "POST /metrics":
                question = self._read_json()
                values = (metrics.last_value(volume, folder, question["name"]) for folder in question["folders"])
                return self._send_documents(values)
            case "POST /usage":
                return self._send_documents(usage.survey(volume, **self._read_json()))
            case "POST /sizes":
                return self._send_documents(usage.sizes(volume, self._read_json()))
            case "POST /clean":
                return self._send_documents(usage.clean(volume, **self._read_json()))
            case "POST /retention":
                result = {"deleted": volume.apply_retention(self._read_json())}
            case _:
                raise ValueError(f"the file service has no {route}; jobkit may be newer than the cluster")
        return self._reply(result)

    def _read(self, size: int) -> Iterator[bytes]:
        while size:
            chunk = self.rfile.read(min(size, self._unread, CHUNK_BYTES))
            if not chunk:
                raise ValueError("the upload ended early")
            size -= len(chunk)
            self._unread -= len(chunk)
            yield chunk

    def _read_all(self, size: int) -> bytes:
        return b"".join(self._read(size))

    def _read_json(self) -> Any:
        return json.loads(self._read_all(self._unread))

    def _send_file(self, name: str) -> None:
        with self.server.volume.open(name) as file:
            size = os.fstat(file.fileno()).st_size
            self._begin(HTTPStatus.OK, "application/octet-stream", size)
            # Send exactly the promised bytes, though a running job may be adding to the file or cutting it short.
            if size and self.connection.sendfile(file, count=size) != size:
                self.close_connection = True

    def _send_documents(self, documents: Iterable[object]) -> None:
        self._send_pieces(chain((json.dumps(document).encode() for document in documents), [b""]))

    def _send_pieces(self, pieces: Iterable[bytes | None]) -> None:
        """Send each piece after its length. A length of 0 ends a file, and -1 ends one that has changed."""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        held, sent_at = bytearray(), time.monotonic()
        try:
            for piece in pieces:
                held += (-1 if piece is None else len(piece)).to_bytes(4, signed=True) + (piece or b"")
                if len(held) >= CHUNK_BYTES or time.monotonic() > sent_at + SILENCE_SECONDS:
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(held), bytes(held)))
                    held, sent_at = bytearray(), time.monotonic()
            self.wfile.write((b"%x\r\n%b\r\n" % (len(held), bytes(held)) if held else b"") + b"0\r\n\r\n")
        except OSError as error:  # It is too late for a status, so the client sees the reply break off.
            self.log_error("a download ended early: %s", error)
            self.close_connection = True

    def _reply(self, document: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        body = json.dumps(document).encode()
        self._begin(status, "application/json", len(body))
        self.wfile.write(body)

    def _begin(self, status: HTTPStatus, content_type: str, size: int) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Log no requests, because a user who follows a job's log would fill this service's own log."""
