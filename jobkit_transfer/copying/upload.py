"""Copies a file or a folder to the volume."""

import json
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from jobkit.errors import Conflict, NotFound
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.progress import Advance, Progress
from jobkit_transfer import copying, in_use
from jobkit_transfer.copying import local
from jobkit_transfer.file_service import FileService

# A smaller file is sent again from its start.
RESUMABLE_BYTES = 4 << 20


def upload(
    volume: FileService,
    progress: Progress,
    source: Path,
    target: str,
    jobs: Callable[[], list[Job]],
    follow_links: bool,
    modes: bool,
) -> int:
    """Return the bytes that were sent. Nothing is replaced that one of `jobs` depends on."""
    if not source.exists():
        raise NotFound(f"{source} does not exist.")
    entries = list(local.scan(source, follow_links))
    for entry in (entry for entry in entries if entry["kind"] == "special"):
        progress.note(f"note: {source / entry['name']} is a pipe, a socket or a device, and is not copied.")
    entries = [entry for entry in entries if entry["kind"] != "special"]
    for entry in (entry for entry in entries if "mode" in entry and not modes):
        entry["mode"] = 0o777 if entry["mode"] & 0o100 or entry["kind"] == "folder" else 0o666
    copying.note_stray_links(entries, progress)
    top = _destination(volume, source, target)
    there = _scan(volume, top)
    parents = {posixpath.dirname(name) or "." for name in there if name != "."}
    todo, replaced = [], []
    for entry in entries:
        old, path = there.get(entry["name"]), in_use.normal(f"{top}/{entry['name']}")
        copying.check_kind(entry, old, entry["name"] in parents, f":{path}")
        if not copying.is_same(entry, old):
            replaced += [path] if old else []
            todo.append(entry | _start(volume, entry, path, there) if entry["kind"] == "file" else entry)
        elif old and entry.get("mode") != old.get("mode"):
            todo.append(entry)
    if replaced:
        in_use.check_unneeded(volume, jobs(), replaced, "replace")

    def send(batch: list[Json], advance: Advance) -> None:
        headers = [b"%016x%b" % (len(text), text) for text in (json.dumps(entry).encode() for entry in batch)]

        def body() -> Iterator[bytes]:
            held = bytearray()
            for header, entry in zip(headers, batch, strict=True):
                held += header
                for chunk in _contents(source / entry["name"], entry) if "offset" in entry else ():
                    advance(len(chunk))
                    held += chunk
                    if len(held) >= 1 << 18:
                        yield bytes(held)
                        held.clear()
            yield bytes(held)

        volume.call("POST /tree", {"path": f"/{top}"}, body(), sum(map(len, headers)) + copying.bytes_left(batch))

    def of_kind(kind: str, among: list[Json]) -> list[Json]:
        return [entry for entry in among if entry["kind"] == kind]

    with progress.step(f"Uploading {source}", copying.bytes_left(todo)) as advance:
        if folders := of_kind("folder", todo):
            send(folders, advance)
        # A link such as `latest` moves only when what it leads to is there. Each write changes its folder's time.
        for stage in (of_kind("file", todo), of_kind("link", todo), of_kind("folder", entries)):
            copying.in_batches(stage, send, advance)
    return copying.bytes_left(todo)


def _destination(volume: FileService, source: Path, target: str) -> str:
    """Return where the copy goes. If an earlier run made the target as its copy, do not nest another inside it."""
    name, path = Path(os.path.abspath(source)).name, in_use.normal(target)
    if ".." in Path(posixpath.normpath(target.lstrip("/"))).parts:
        raise Conflict(f":{target} leads out of your volume.")
    into = target.rpartition("/")[2] in ("", ".")
    if not into and volume.is_folder(path):
        into = not (source.is_dir() and volume.recall("copy", name, path))
    elif not into and source.is_dir():
        volume.remember({"lasting": True}, "copy", name, path)
    return in_use.normal(f"{path}/{name}") if into else path


def _scan(volume: FileService, top: str) -> dict[str, Json]:
    with suppress(NotFound):
        return {entry["name"]: entry for entry in volume.ask("POST /tree/scan", {"path": top})["entries"]}
    return {}


def _start(volume: FileService, entry: Json, path: str, there: dict[str, Json]) -> Json:
    """Return where to go on. What has arrived of a file lies beside it, so for a lone file it is not in `there`."""
    if entry["size"] <= RESUMABLE_BYTES:
        return {"offset": 0}
    partial = copying.partial_name(entry | {"name": posixpath.basename(path)})
    if entry["name"] == ".":
        arrived = _scan(volume, posixpath.join(posixpath.dirname(path), partial)).get(".")
    else:
        arrived = there.get(posixpath.join(posixpath.dirname(entry["name"]), partial))
    return {"partial": partial, "offset": min(arrived["size"], entry["size"]) if arrived else 0}


def _contents(path: Path, entry: Json) -> Iterator[bytes]:
    """The last chunk is held back from a file that has changed, so the volume never takes it for whole."""
    with path.open("rb") as file:
        left = entry["size"] - file.seek(entry["offset"])
        while left:
            chunk, now = file.read(min(left, 1 << 20)), os.fstat(file.fileno())
            if not chunk or (now.st_size, now.st_mtime_ns) != (entry["size"], entry["mtime"]):
                raise Conflict(f"{path} changed while it was being copied. Copy again once it is written.")
            left -= len(chunk)
            yield chunk
