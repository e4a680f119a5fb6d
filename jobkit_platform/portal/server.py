"""Serves the pages on one port, and users' notebooks on another, so that a browser keeps the two apart."""

import asyncio
import inspect
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from jobkit import errors
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.portal import guards, pages, people, sessions
from jobkit_platform.portal.apps_proxy import AppsProxy
from jobkit_platform.portal.rendering import STATIC, url
from jobkit_platform.portal.settings import Settings
from jobkit_platform.portal.state import Portal
from jobkit_platform.portal.throttle import TooManyTries
from jobkit_platform.portal.visit import Audience, Route, Visit

log = logging.getLogger(__name__)
THREADS, THREADS_FOR_EACH, THREADS_FOR_STRANGERS = 160, 12, 64
STATUSES = {
    errors.InvalidJob: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    TooManyTries: 429,
    errors.Unavailable: 503,
    errors.TimedOut: 504,
}


class Dispatcher:
    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, THREADS_FOR_EACH))
        # A whole class may sign in for the first time at once, and each then waits to be set up.
        self._turns[""] = asyncio.Semaphore(THREADS_FOR_STRANGERS)

    def handler(self, route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            visit = Visit(self._portal, request, None, self._turns[""])
            try:
                if route.audience != Audience.PROGRAMS:
                    guards.check_origin(request)
                    if session := await asyncio.to_thread(sessions.current, self._portal, request):
                        visit = Visit(self._portal, request, session, self._turns[session.user])
                return await self._answer(route, visit)
            except errors.JobkitError as error:
                return _failure(visit, route, STATUSES.get(type(error), 400), str(error))
            except (UnicodeError, web.HTTPRequestEntityTooLarge):
                return _failure(visit, route, 400, "That form is too large, or is not text.")

        return handle

    @staticmethod
    async def _answer(route: Route, visit: Visit) -> web.StreamResponse:
        if route.audience in (Audience.USERS, Audience.ADMINISTRATORS) and not visit.session:
            return visit.redirect(url("/sign-in", next=visit.request.raw_path if route.method == "GET" else None))
        if route.audience == Audience.ADMINISTRATORS:
            visit.as_administrator()
        if inspect.iscoroutinefunction(route.handler):
            response = await route.handler(visit)
        else:
            if route.method == "POST":
                await visit.read_form()
            response = await visit.run(route.handler, visit)
        assert isinstance(response, web.StreamResponse)
        return response


def _failure(visit: Visit, route: Route, status: int, message: str) -> web.Response:
    if route.audience == Audience.PROGRAMS or visit.request.headers.get("Accept") == "application/json":
        return web.json_response({"message": message}, status=status)
    return visit.page("error.html", status, message=message, code=status)


def _missing(_: Visit) -> web.Response:
    raise errors.NotFound("There is no such page.")


async def _let_browsers_keep(request: web.Request, response: web.StreamResponse) -> None:
    if request.path.startswith(("/static/", "/xterm/")):
        response.headers["Cache-Control"] = "max-age=86400"


async def _every(seconds: float, chore: Callable[[], None]) -> None:
    while True:
        try:
            await asyncio.to_thread(chore)
        except Exception:  # Removals must go on being noticed, whatever one answer held.
            log.exception("a periodic check failed")
        await asyncio.sleep(seconds)


async def run(api: AsyncApi, settings: Settings) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    portal = Portal(api, settings)
    dispatcher, proxy, own, apps = Dispatcher(portal), AppsProxy(portal), web.Application(), web.Application()
    own.on_response_prepare.extend([_let_browsers_keep, guards.add_headers])
    own.router.add_static("/static", STATIC)
    own.router.add_static("/xterm", settings.xterm_folder)
    for route in (*pages.ROUTES, Route("*", "/{rest:.*}", Audience.ANYONE, _missing)):
        own.router.add_route(route.method, route.path, dispatcher.handler(route))
    apps.router.add_route("*", "/{rest:.*}", proxy.handle)
    async with asyncio.TaskGroup() as tasks:
        for informer in portal.informers:
            tasks.create_task(informer.run())
            await informer.loaded.wait()
        for application, port in ((own, settings.port), (apps, settings.apps_port)):
            # An access log would hold one-time links.
            await (runner := web.AppRunner(application, access_log=None, auto_decompress=False)).setup()
            await web.TCPSite(runner, settings.host, port).start()
        tasks.create_task(_every(settings.recheck_seconds, partial(people.recheck, portal)))
        tasks.create_task(_every(600, portal.tickets.sweep))
        tasks.create_task(_every(60, proxy.close_unused))
