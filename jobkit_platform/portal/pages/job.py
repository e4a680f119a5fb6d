"""The pages of one job: what it does and why, its curves, its stacks, and changed or copied versions of it."""

import shlex
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from jobkit import formats
from jobkit.cli import display, stacks
from jobkit.client import Client
from jobkit.errors import JobkitError, TimedOut
from jobkit.model import Json
from jobkit.model.advice import advice, blamed_task
from jobkit.model.array import Elements, values_of
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.status import FINISHED, Phase, TaskState
from jobkit_formats.shell import as_text
from jobkit_platform.portal import charts
from jobkit_platform.portal.pages.jobs import paged
from jobkit_platform.portal.rendering import size, url
from jobkit_platform.portal.visit import Audience, Visit, route

MAX_TASKS = 100
# None of these makes the client read a file, which here would be one of the portal's.
CHANGES = ("gpus", "cpus", "memory", "replicas", "time_limit")
COPY_CHANGES = (*CHANGES, "name", "command", "vc", "priority")
PLOTS = (
    ("GPU use", "gpuPercent", display.percent, 100),
    ("GPU memory", "gpuMemoryBytes", size, 1),
    ("GPU power", "gpuWatts", "{:.0f} W".format, 1),
    ("CPU cores", "cpuCores", "{:.2f}".format, 1),
    ("Memory", "memoryBytes", size, 1),
)


def _timeline(job: Job) -> Json | None:
    changes = [(seconds(it.time), str(it.phase), it.reason) for it in job.status.history]
    end = changes.pop()[0] if changes and job.phase in FINISHED else time.time()
    return {"start": changes[0][0], "end": end, "bars": charts.timeline(changes, end)} if changes else None


def _elements(visit: Visit, client: Client, job: Job, is_own: bool) -> Json:
    every, metric = Elements.of(job), visit.text("metric") or (job.spec.array and job.spec.array.metric)
    indexes = [index for index, state in every.states.items() if visit.text("phase") in ("", state.phase)]
    shown, pages = paged(visit, len(indexes))
    values: dict[int, str] = {}
    with suppress(JobkitError):
        values = client.metrics(Elements(job, frozenset(indexes[shown])), metric) if metric and is_own else {}
    rows = [(it, values_of(every.array, it), every.states[it], values.get(it)) for it in indexes[shown]]
    return {"rows": rows, "pages": pages, "metric": metric, "counts": every.counts, "names": every.array.names}


def _command(job: Job) -> str:
    main = job.spec.roles[0].main
    words = [*(main.get("command") or []), *(main.get("args") or [])]
    text = as_text(words) if words else ""
    return text if isinstance(text, str) else shlex.join(text)


@route("GET /jobs/{name}")
@route("GET /admin/jobs/{user}/{name}", Audience.ADMINISTRATORS)
def overview(visit: Visit) -> web.Response:
    owner = visit.request.match_info.get("user")
    client = visit.as_administrator(owner) if owner else visit.client
    job, troubled = client.get(visit.name), (TaskState.FAILED, TaskState.LOST, TaskState.PENDING)
    warnings = [warning.message for warning in job.status.warnings]
    return visit.page(
        "job.html",
        job=job,
        owner=owner,
        remarks=list(filter(None, [display.placement(job), display.checkpoint(job)])),
        warnings=warnings if owner else list(filter(None, [*warnings, client.gpu_warning(job)])),
        blamed=blamed_task(job),
        advice=advice(job),
        notices=client.start_notices(job) if job.phase == Phase.STARTING else {},
        tasks=sorted(job.status.tasks, key=lambda task: task.state not in troubled)[:MAX_TASKS],
        attempts=[it for it in reversed(job.status.attempts) if it.started_at],
        lasted=lambda it: (seconds(it.ended_at) if it.ended_at else time.time()) - seconds(it.started_at),
        timeline=_timeline(job),
        elements=_elements(visit, client, job, not owner) if job.spec.array else None,
        facts=display.fact_rows(job),
        command=_command(job),
    )


@route("GET /jobs/{name}/use")
def use(visit: Visit) -> web.Response:
    job, found = visit.client.get(visit.name), visit.client.stats(visit.name, visit.text("task") or None)
    names = sorted({each["name"] for each in found["history"]}, key=lambda name: (len(name), name))
    history = [each for each in found["history"] if each["points"] and each["name"] in names[: charts.COLOURS]]
    return visit.page(
        "job_use.html",
        job=job,
        now=found["tasks"],
        names=names,
        shown=names[: charts.COLOURS],
        span=charts.span_of(history) if history else None,
        plots=list(filter(None, (charts.curves(history, *plot) for plot in PLOTS))),
    )


@route("GET /jobs/{name}/stacks")
def show_stacks(visit: Visit) -> web.Response:
    job = visit.client.get(visit.name)
    tasks = visit.client.stacks(visit.name) if any(it.state == TaskState.RUNNING for it in job.status.tasks) else []
    groups = stacks.grouped(tasks, all_threads=bool(visit.text("threads")))
    return visit.page("job_stacks.html", job=job, groups=groups, problems=stacks.silent(tasks))


def _changes(visit: Visit, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: visit.text(name).replace("\r\n", "\n") for name in names if visit.text(name)}


def _form_context(visit: Visit) -> Json:
    job = visit.client.get(visit.name)
    return {
        "job": job,
        "facts": display.fact_rows(job),
        "command": _command(job),
        "verb": visit.request.match_info["verb"],
    }


@route("GET /jobs/{name}/{verb:resume|clone}")
def change_form(visit: Visit) -> web.Response:
    context = _form_context(visit)
    visit.given["command"] = context["command"] if len(context["job"].spec.roles) == 1 else ""
    return visit.page("job_change.html", **context)


@route("POST /jobs/{name}/{verb:resume|clone}")
def change(visit: Visit) -> web.Response:
    client, name = visit.client, visit.name
    try:
        if visit.request.match_info["verb"] == "clone":
            original, changes = client.narrowed(name), _changes(visit, COPY_CHANGES)
            if changes.get("command") == _command(original).strip():
                del changes["command"]
            copy = client.submit_copy(formats.like(original, **changes))
            return visit.redirect(url(f"/jobs/{copy.name}"), f"Submitted {copy.name}, as a copy of {name}.")
        changes = _changes(visit, CHANGES)
        client.resume(name, formats.changed(client.get(name.partition(".")[0]), **changes) if changes else None)
    except TimedOut as error:
        return visit.redirect(url(f"/jobs/{name}"), f"{error} Check here whether it has been resumed.", is_bad=True)
    except JobkitError as error:
        return visit.form_again("job_change.html", error, **_form_context(visit))
    return visit.redirect(url(f"/jobs/{name}"), f"Resumed {name}.")
