"""Browses the visitor's volume, and shows, makes and deletes what is on it."""

import posixpath
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import web

from jobkit.errors import Conflict, InvalidJob, JobkitError
from jobkit.model import Json
from jobkit.progress import briefly
from jobkit_platform.portal.pages.jobs import paged
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.screen import lines_of
from jobkit_platform.portal.visit import Visit, route
from jobkit_transfer.in_use import normal

PAGE_SIZE, PREVIEW_BYTES = 200, 1 << 17
# None of these can hold a script, as an SVG file can.
IMAGES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}


def path_of(visit: Visit) -> str:
    """Return the path that the address names. Its spaces count, and it need not be UTF-8."""
    query = dict(parse_qsl(visit.request.rel_url.raw_query_string, errors="surrogateescape"))
    return normal(query.get("path", ""))


def image_type(path: str) -> str | None:
    return IMAGES.get(posixpath.splitext(path)[1].lower())


def _trail(path: str) -> list[tuple[str, str]]:
    names = path.split("/") if path else []
    return [(name, "/".join(names[: place + 1])) for place, name in enumerate(names)]


def _preview(visit: Visit, path: str, entry: Json) -> web.Response:
    text = None
    if not image_type(path):
        data = visit.client.volume.part(path, PREVIEW_BYTES, PREVIEW_BYTES).data
        text = None if b"\0" in data else "\n".join(lines_of(data.decode("utf-8-sig", errors="replace")))
    shown = {"text": text, "is_image": bool(image_type(path)), "is_cut": entry["size"] > PREVIEW_BYTES}
    return visit.page("file.html", path=path, trail=_trail(path), entry=entry, **shown)


@route("GET /files")
def browse(visit: Visit) -> web.Response:
    own, *entries = visit.client.volume.listing(path := path_of(visit))
    if not own["folder"]:
        return _preview(visit, path, own)
    wanted, hidden = visit.text("q").casefold(), bool(visit.text("hidden"))
    entries = [it for it in entries if wanted in it["name"].casefold() and (hidden or not it["name"].startswith("."))]
    entries.sort(key=lambda entry: (not entry["folder"], entry["name"].casefold()))
    shown, pages = paged(visit, len(entries), PAGE_SIZE)
    rows = [
        it | {"path": posixpath.join(path, it["name"]), "key": quote(it["name"], errors="surrogateescape")}
        for it in entries[shown]
    ]
    return visit.page(
        "files.html", path=path, trail=_trail(path), rows=rows, pages=pages, room=visit.client.volume.room()
    )


@route("GET /files/space")
def space(visit: Visit) -> web.Response:
    return visit.page("space.html", usage=visit.client.volume.usage())


@route("POST /files/clean")
def clean(visit: Visit) -> web.Response:
    visit.client.volume.clean()
    return visit.redirect("/files/space", "The uploads that no job names are deleted.")


def _child(folder: str, name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        raise InvalidJob(f"{name!r} cannot be a file's name. Write one without a slash.")
    return posixpath.join(folder, name)


@route("POST /files/folder")
def make_folder(visit: Visit) -> web.Response:
    visit.client.volume.make_folder(path := _child(path_of(visit), visit.text("name")))
    return visit.redirect(url("/files", path=path), f"Made {visit.text('name')}.")


@route("POST /files/delete")
def delete(visit: Visit) -> web.Response:
    volume, folder, force = visit.client.volume, path_of(visit), bool(visit.text("force"))
    names = [unquote(key, errors="surrogateescape") for key in visit.given.getall("entry", [])]
    paths, back = [_child(folder, name) for name in names], url("/files", path=folder)
    if not paths:
        return visit.redirect(back, "Tick some files first.", is_bad=True)
    needed = None
    try:
        for path in () if force else paths:
            volume.check_deletable(path)
    except Conflict as error:
        needed = str(error).replace("add --force", "tick the box")
        visit.given.popall("confirmed", None)
    title = f"Delete {names[0] if len(names) == 1 else f'{len(names)} items'}?"
    consequence = "A folder goes with all that it holds. Nothing that is deleted can be brought back."
    if question := visit.confirm(title, consequence, "Delete", back, items=names, needed=needed):
        return question
    for place, path in enumerate(paths):
        try:
            volume.delete(path, force=True)
        except JobkitError as error:
            return visit.redirect(back, f"{place} of {len(paths)} were deleted. {error}", is_bad=True)
    return visit.redirect(back, f"Deleted {briefly(names)}.")
