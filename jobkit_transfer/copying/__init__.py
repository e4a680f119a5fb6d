"""This is `jobkit cp`. Both directions list the two trees, and move only what differs, many files to a request.

An entry of a tree has a `name`, which is "." for its top, and a `kind`: folder, file or link. It may have a `link`, a
`size`, a `mode`, and an `mtime` in nanoseconds.
"""

import hashlib
import json
import os
import posixpath
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from jobkit.errors import Conflict
from jobkit.model import Json
from jobkit.model.volume import PARTIAL_COPY
from jobkit.progress import Advance, Progress

PARALLEL_REQUESTS = 4
BATCH_FILES, BATCH_BYTES = 500, 16 << 20
SECOND = 10**9


def is_same(entry: Json, there: Json | None) -> bool:
    """As in rsync, a file is judged by its size and its time. Some file systems keep only whole seconds."""
    if not there or any(entry.get(key) != there.get(key) for key in ("kind", "link", "size")):
        return False
    precision = 2 * SECOND if there["mtime"] % SECOND == 0 else 1000
    return bool(entry["kind"] != "file" or abs(entry["mtime"] - there["mtime"]) < precision)


def partial_name(entry: Json) -> str:
    """Return a name for this version of this file, so that a later copy never goes on from other bytes."""
    parts = (json.dumps(it).encode() for it in (entry["name"], [entry["size"], entry["mtime"]]))
    return PARTIAL_COPY + "-".join(hashlib.sha256(part).hexdigest()[:24] for part in parts)


def check_kind(entry: Json, there: Json | None, holds_files: bool, place: object) -> None:
    """A link or an empty folder can give way to another kind of entry. Data cannot."""
    if not there or there["kind"] == entry["kind"]:
        return
    if holds_files or (there["kind"], entry["kind"]) == ("file", "folder"):
        raise Conflict(f"{place} is a {there['kind']}, and the source has a {entry['kind']} there. Remove one of them.")


def note_stray_links(entries: list[Json], progress: Progress) -> None:
    stray = []
    for link in (entry for entry in entries if entry["kind"] == "link"):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link["name"]), link["link"]))
        if os.path.isabs(link["link"]) or target.split("/")[0] == "..":
            stray.append(link["name"])
    if stray:
        progress.note(
            f"note: {len(stray)} link(s), such as {stray[0]}, lead out of the folder and are copied as links. "
            "For the files behind them, add --follow-links."
        )


def bytes_left(entries: list[Json]) -> int:
    return sum(entry["size"] - entry["offset"] for entry in entries if "offset" in entry)


def _batches(entries: list[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == BATCH_FILES or size + bytes_left([entry]) > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += bytes_left([entry])
    yield from [batch] if batch else []


def in_batches(entries: list[Json], move: Callable[[list[Json], Advance], None], advance: Advance) -> None:
    over = threading.Event()

    def go_on(done: int) -> None:
        if over.is_set():
            raise CancelledError
        advance(done)

    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        try:
            requests = [pool.submit(move, batch, go_on) for batch in _batches(entries)]
            for request in wait(requests, return_when=FIRST_EXCEPTION).done:
                request.result()
        finally:  # After Ctrl-C or a failure, the files in flight end at their next chunk.
            over.set()
            pool.shutdown(cancel_futures=True)
