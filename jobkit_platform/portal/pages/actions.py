"""Halts, resumes, kills and removes jobs, one or many at a time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import web

from jobkit.client import Client
from jobkit.errors import InvalidJob, JobkitError, TimedOut
from jobkit.model.array import split_name
from jobkit.progress import briefly
from jobkit_platform.portal.visit import Audience, Visit, route

MAX_JOBS, AT_ONCE = 200, 8
DONE = {"halt": "Halting", "resume": "Resumed", "kill": "Killing", "remove": "Removed", "priority": "Reordered"}
LOGGED = {"halt": "halted", "resume": "resumed", "kill": "killed", "priority": "set the priority of"}
QUESTIONS = {
    "kill": "A killed job gets no time to save, and cannot be resumed. Its files stay. To go on later, halt it.",
    "remove": "A removed job leaves the list, and cannot be resumed. Its files stay, unless you tick the box.",
}


def _act(visit: Visit, client: Client, name: str) -> str:
    """Return what went wrong, or nothing."""
    try:
        is_pipeline = not split_name(name) and not client.find(name) and client.pipelines.steps(name)
        target = client.pipelines if is_pipeline else client
        if visit.request.path.startswith("/admin/"):
            detail = f"to {visit.number('priority') or 0}" if visit.text("action") == "priority" else ""
            found = name if is_pipeline else client.get(name).title
            visit.log(LOGGED[visit.text("action")], f"{client.api.namespace.removeprefix('user-')}/{found}", detail)
        match visit.text("action"):
            case "halt":
                target.halt(name, wait=False)
            case "kill":
                target.kill(name, wait=False)
            case "remove":
                target.remove(name, purge=bool(visit.text("purge")))
            case "resume":
                with suppress(TimedOut):  # The request stands, and the job's page shows what comes of it.
                    target.resume(name)
            case "priority":
                with suppress(TimedOut):
                    client.set_priority(name, visit.number("priority") or 0)
    except JobkitError as error:
        return str(error)
    return ""


def _carry_out(visit: Visit, back: str, as_administrator: bool) -> web.Response:
    action, chosen, back = (
        visit.text("action"),
        list(dict.fromkeys(visit.given.getall("job", []))),
        visit.way_back(back),
    )
    if action not in (LOGGED if as_administrator else DONE) or len(chosen) > MAX_JOBS:
        raise InvalidJob(f"Choose one of the page's actions, for at most {MAX_JOBS} jobs.")
    if not chosen:
        return visit.redirect(back, "Tick some jobs first.", is_bad=True)
    title = f"{action.capitalize()} {chosen[0] if len(chosen) == 1 else f'{len(chosen)} jobs'}?"
    if action in QUESTIONS and (
        question := visit.confirm(
            title, QUESTIONS[action], action.capitalize(), back, items=chosen, purge=action == "remove"
        )
    ):
        return question
    if as_administrator:
        work = [(visit.as_administrator(user or "?"), name) for user, _, name in (it.partition("/") for it in chosen)]
    else:
        work = [(visit.client, name) for name in chosen]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        problems = dict(zip(chosen, pool.map(lambda each: _act(visit, *each), work), strict=True))
    done, failed = [name for name in chosen if not problems[name]], list(filter(None, problems.values()))
    said = [f"{DONE[action]} {briefly(done)}."] if done else []
    said += failed[:2] + ([f"{len(failed) - 2} more could not be done."] if failed[2:] else [])
    is_gone = action == "remove" and back.startswith(("/jobs/", "/pipelines/")) and not failed
    return visit.redirect("/jobs" if is_gone else back, " ".join(said), is_bad=bool(failed))


@route("POST /jobs")
def own(visit: Visit) -> web.Response:
    return _carry_out(visit, "/jobs", False)


@route("POST /admin/jobs", Audience.ADMINISTRATORS)
def anyones(visit: Visit) -> web.Response:
    """Each job is named as USER/NAME."""
    return _carry_out(visit, "/admin/jobs", True)
