"""A job's logs. A page has only one part of one log, so it opens as fast however long that is."""

from contextlib import suppress

from aiohttp import web

from jobkit.errors import NotFound
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.volume import LOGS
from jobkit_platform.portal.screen import lines_of
from jobkit_platform.portal.visit import Visit, route
from jobkit_transfer.file_service import Part
from jobkit_transfer.logs import log_pattern

PART_BYTES = 1 << 16


def _tasks(job: Job) -> list[str]:
    declared = (f"{role.name}-{index}" for role in job.spec.roles for index in range(role.replicas))
    return list(dict.fromkeys([*(task.name for task in job.status.tasks), *declared]))


def _shown(part: Part) -> Json:
    """A part that begins inside a line leaves that line to the part before it."""
    skipped = part.data.find(b"\n", 0, len(part.data) // 2) + 1 if part.start else 0
    end = part.start + len(part.data)
    return {
        "lines": lines_of(part.data[skipped:].decode(errors="replace")),
        "earlier": part.start + skipped,
        "later": end + PART_BYTES // 2 if end < part.file_size else None,
        "size": part.file_size,
    }


@route("GET /jobs/{name}/logs")
def logs(visit: Visit) -> web.Response:
    job, volume, wanted = visit.client.get(visit.name), visit.client.volume, visit.given.get("q", "")[:200]
    tasks, attempt = _tasks(job), visit.number("attempt") or job.status.attempt
    task = visit.text("task") if visit.text("task") in tasks else tasks[0]
    path, part, found = f"{job.folder}/{LOGS}/{attempt}/{task}.log", None, None
    if attempt and not job.spec.array:
        log_pattern(job, task, attempt, follow=False)
        with suppress(NotFound):
            if wanted.strip():
                found = volume.search(path, wanted, visit.number("from") or 0)
                found["lines"] = [it | {"text": "".join(lines_of(it["text"]))} for it in found["lines"]]
            else:
                part = _shown(volume.part(path, PART_BYTES, visit.number("end")))
    return visit.page(
        "job_logs.html", job=job, tasks=tasks, task=task, attempt=attempt, path=path, part=part, found=found
    )
