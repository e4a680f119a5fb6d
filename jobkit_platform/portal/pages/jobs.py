"""The lists of jobs: one's own, a pipeline's steps, and for administrators everyone's."""

from collections import Counter

from aiohttp import web

from jobkit.client.pipelines import phase_of
from jobkit.errors import NotFound
from jobkit.model import jobs_path
from jobkit.model.status import Phase
from jobkit_platform.portal.index import KINDS, Row, listed
from jobkit_platform.portal.rendering import in_words
from jobkit_platform.portal.visit import Audience, Visit, route

PAGE_SIZE = 50


def own_rows(visit: Visit) -> list[Row]:
    visit.client.api.call("GET", jobs_path(visit.client.api.namespace), limit="1")
    return visit.portal.jobs.rows(visit.user)


def everyones_rows(visit: Visit) -> list[Row]:
    visit.as_administrator().api.call("GET", jobs_path(), limit="1")
    return visit.portal.jobs.rows(None)


def paged(visit: Visit, total: int, size: int = PAGE_SIZE) -> tuple[slice, dict[str, int]]:
    """Return which of the items the request's page has, and what the links to other pages need."""
    last = max(1, -(-total // size))
    page = min(max(1, visit.number("page") or 1), last)
    return slice((page - 1) * size, page * size), {"page": page, "last": last, "total": total}


def _list(visit: Visit, rows: list[Row], is_everyones: bool) -> web.Response:
    every, words = listed(rows), visit.text("q").casefold().split()
    kind, phase, user = visit.text("kind"), visit.text("phase"), visit.text("user")
    found = [row for row in every if kind in ("", row.kind) and user in ("", row.user)]
    for word in words[:8]:
        found = [row for row in found if word in f"{row.name} {row.title} {row.vc} {in_words(row.detail)}".casefold()]
    counts = Counter(row.phase for row in found)
    found = [row for row in found if phase in ("", row.phase)]
    shown, pages = paged(visit, len(found))
    return visit.page(
        "jobs.html",
        jobs=found[shown],
        pages=pages,
        has_any=bool(every),
        phases=[(each, counts[each]) for each in Phase if counts[each] or each == phase],
        kinds=KINDS,
        users=sorted({row.user for row in every}),
        is_everyones=is_everyones,
    )


@route("GET /jobs")
def own(visit: Visit) -> web.Response:
    return _list(visit, own_rows(visit), False)


@route("GET /admin/jobs", Audience.ADMINISTRATORS)
def everyones(visit: Visit) -> web.Response:
    return _list(visit, everyones_rows(visit), True)


@route("GET /pipelines/{name}")
@route("GET /admin/pipelines/{user}/{name}", Audience.ADMINISTRATORS)
def pipeline(visit: Visit) -> web.Response:
    owner = visit.request.match_info.get("user")
    if not (steps := (visit.as_administrator(owner) if owner else visit.client).pipelines.steps(visit.name)):
        raise NotFound(f"There is no pipeline {visit.name!r}.")
    return visit.page("pipeline.html", steps=[(Row.of(it), it) for it in steps], phase=phase_of(steps), owner=owner)
