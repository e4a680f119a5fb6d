"""Starts notebooks, TensorBoards and terminals, and says what each waits for."""

from contextlib import suppress

import urllib3
from aiohttp import web
from yarl import URL

from jobkit import formats
from jobkit.cli import display
from jobkit.client import Client
from jobkit.errors import InvalidJob, JobkitError, NotFound, TimedOut
from jobkit.model import SERVICE_LABEL
from jobkit.model.advice import advice, blamed_task
from jobkit.model.array import Elements, split_name
from jobkit.model.job import Job, to_name
from jobkit.model.status import Phase
from jobkit.model.volume import VOLUME
from jobkit_formats import services
from jobkit_platform.portal import apps_proxy
from jobkit_platform.portal.index import listed
from jobkit_platform.portal.pages.home import granted
from jobkit_platform.portal.pages.jobs import own_rows
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.visit import Visit, route

KINDS = (*apps_proxy.KINDS, "shell")
SETTINGS = ("name", "gpus", "cpus", "memory", "image", "vc")
MAX_OFFERED = 30


@route("GET /apps")
def apps(visit: Visit) -> web.Response:
    rows = listed(own_rows(visit))
    return visit.page(
        "apps.html",
        apps=[row for row in rows if row.kind in KINDS and row.phase not in (Phase.SUCCEEDED, Phase.KILLED)],
        jobs=[row for row in rows if row.kind not in (*KINDS, "model")][:MAX_OFFERED],
        **granted(visit.client, visit.client.sharing.overview()),
    )


def _curves(client: Client, names: list[str]) -> list[Job | Elements]:
    if not names:
        raise InvalidJob("Choose the jobs whose curves TensorBoard is to show.")
    found: list[Job | Elements] = []
    for name in names:
        found += [client.elements(name)] if split_name(name) else client.pipelines.steps(name) or [client.get(name)]
    return found


@route("POST /apps/{kind:notebook|tensorboard|shell}")
def start(visit: Visit) -> web.Response:
    client, kind, jobs = visit.client, visit.request.match_info["kind"], visit.given.getall("job", [])
    default = {"notebook": "notebook", "shell": "terminal", "tensorboard": to_name("-".join(["tb", *jobs]))}[kind]
    given: dict[str, object] = {key: visit.text(key) for key in SETTINGS if visit.text(key)}
    given |= {"volumes": volumes} if (volumes := visit.given.getall("volume", [])) else {}
    try:
        flags = formats.parse_flags({"name": default} | given)
        if kind == "tensorboard":
            submission = services.tensorboard(_curves(client, jobs), flags)
        else:
            submission = services.notebook(flags) if kind == "notebook" else services.shell(flags, None)
        if kind == "shell":  # It has no code to start in.
            submission.resource["spec"]["roles"][0]["template"]["spec"]["containers"][0]["workingDir"] = VOLUME
        with suppress(TimedOut):  # The next page shows what it waits for.
            client.services.start(submission, services.not_given(flags), wait=False)
    except JobkitError as error:
        return visit.redirect("/apps", str(error), is_bad=True)
    return visit.redirect(url(f"/open/{submission.new_job().name}"))


def _answers(client: Client, job: Job) -> bool:
    with suppress(JobkitError, urllib3.exceptions.HTTPError):
        way = apps_proxy.open_way(client, job)
        try:
            return bool(urllib3.request("GET", way.tunnel.url, retries=False, timeout=5, preload_content=False))
        finally:
            apps_proxy.close_way(way)
    return False


@route("GET /open/{name}")
def wait(visit: Visit) -> web.Response:
    job, address = visit.client.get(visit.name), None
    if (kind := job.labels.get(SERVICE_LABEL)) not in KINDS:
        raise NotFound(f"{job.name} is no notebook, TensorBoard or terminal.")
    if job.phase == Phase.RUNNING and kind == "shell":
        address = url(f"/terminal/{job.name}")
    elif job.phase == Phase.RUNNING and _answers(visit.client, job):
        # The session's cookie is for the name by which this visitor has reached the portal.
        origin = URL(f"https://{visit.request.host}").with_port(URL(visit.portal.gateway["appsUrl"]).port)
        address = f"{origin}/app/{job.name}/{'lab' if kind == 'notebook' else ''}"
    if address and not ("X-Live" in visit.request.headers or visit.text("stay")):
        return visit.redirect(address)
    notices = visit.client.start_notices(job) if job.phase == Phase.STARTING else {}
    remarks = list(filter(None, [display.placement(job), *notices.values(), advice(job)]))
    return visit.page("wait.html", job=job, address=address, remarks=remarks, blamed=blamed_task(job))
