"""Uploads and downloads. The bytes pass through in pieces, whatever a file's size."""

import asyncio
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from jobkit.errors import Conflict, InvalidJob, JobkitError, NotFound
from jobkit.model import Json
from jobkit_platform.portal.pages.files import image_type, path_of
from jobkit_platform.portal.visit import Visit, route
from jobkit_transfer import in_use
from jobkit_transfer.volume import Volume

CHUNK_BYTES, SILENCE_SECONDS = 1 << 20, 300
# A stored file is never a page of the portal's, even if a browser were to show it.
INERT = {"Content-Security-Policy": "default-src 'none'; sandbox"}


def _check_replaceable(visit: Visit, path: str) -> None:
    volume = visit.client.volume
    with suppress(NotFound):
        if volume.listing(path)[0]["folder"]:
            raise InvalidJob(f"{path} is a folder. Give the file another name.")
        if not visit.text("replace"):
            raise Conflict(f"{path} exists already.")
        try:
            in_use.check_unneeded(volume, volume.jobs(), [path], "replace")
        except Conflict as error:
            raise InvalidJob(f"{str(error).partition(' Kill or')[0]} Delete the file first, if it must go.") from error


@route("PUT /files/content")
async def upload(visit: Visit) -> web.Response:
    """The file gets its name only once all of it has arrived."""
    loop, path, size = asyncio.get_running_loop(), path_of(visit), visit.request.content_length
    if size is None:
        raise InvalidJob("An upload must say how long it is.")

    def chunks() -> Iterator[bytes]:
        left = size
        while left:
            reading = asyncio.wait_for(visit.request.content.read(CHUNK_BYTES), SILENCE_SECONDS)
            try:
                chunk = asyncio.run_coroutine_threadsafe(reading, loop).result()
            except OSError:
                chunk = b""
            if not chunk:
                raise InvalidJob("The upload broke off, and nothing was stored. Try again.")
            left -= len(chunk)
            yield chunk

    await visit.run(_check_replaceable, visit, path)
    if not visit.text("trial"):
        await visit.run(visit.client.volume.store, path, chunks(), size)
    return web.json_response({"path": path})


def _archive(volume: Volume, path: str, entries: list[Json]) -> Iterator[bytes]:
    top = posixpath.basename(path) or "volume"
    for entry in entries:
        member = tarfile.TarInfo(posixpath.normpath(f"{top}/{entry['name']}"))
        member.mtime, member.mode = entry["modified"], 0o755 if entry["folder"] or entry["executable"] else 0o644
        member.type = tarfile.DIRTYPE if entry["folder"] else tarfile.REGTYPE
        member.size, chunks = (0, iter(())) if entry["folder"] else volume.open(f"{path}/{entry['name']}")
        yield member.tobuf()
        yield from chunks
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


async def _stream(
    visit: Visit, size: int | None, chunks: Iterator[bytes], headers: dict[str, str]
) -> web.StreamResponse:
    response = web.StreamResponse(headers=headers | INERT)
    response.content_length = size
    await response.prepare(visit.request)
    try:
        while (chunk := await visit.run(lambda: next(chunks, None))) is not None:
            await response.write(chunk)
    except (JobkitError, ConnectionError):
        if visit.request.transport:  # The browser must see that the file is not whole.
            visit.request.transport.close()
    return response


def _being_written(volume: Volume, path: str) -> str | None:
    """A log is always open, and is whole as far as it goes."""
    open_files = volume.open_for_writing(in_use.writers(volume.jobs(), path))
    found = (it for it in open_files if in_use.is_within(it, path) and not it.endswith((".log", ".stats")))
    return next((f"{open_files[name]} is writing {name} just now." for name in found), None)


@route("GET /files/download")
async def download(visit: Visit) -> web.StreamResponse:
    volume, path = visit.client.volume, path_of(visit)
    own, *_ = entries = await visit.run(volume.listing, path, True)
    if not visit.text("anyway") and (warning := await visit.run(_being_written, volume, path)):
        return visit.page("being_written.html", warning=warning, path=path)
    size, chunks = (None, _archive(volume, path, entries)) if own["folder"] else await visit.run(volume.open, path)
    name = quote((posixpath.basename(path) or "volume") + ".tar" * own["folder"], safe="", errors="replace")
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
    }
    return await _stream(visit, size, chunks, headers)


@route("GET /files/image")
async def image(visit: Visit) -> web.StreamResponse:
    if not (kind := image_type(path := path_of(visit))):
        raise NotFound("That is no picture.")
    return await _stream(visit, *await visit.run(visit.client.volume.open, path), {"Content-Type": kind})
