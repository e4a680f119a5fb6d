"""A terminal in the browser. The page speaks to the shell's keeper as `jobkit shell` does, through this relay."""

import asyncio
import threading
from contextlib import suppress

from aiohttp import WSMsgType, web

from jobkit.errors import JobkitError, NotFound
from jobkit.model import SERVICE_LABEL
from jobkit.model.job import Job
from jobkit_platform.portal.guards import POLICY
from jobkit_platform.portal.sockets import while_signed_in
from jobkit_platform.portal.visit import Visit, route
from jobkit_transfer import tasks
from jobkit_transfer.shell import SILENCE_SECONDS
from jobkit_transfer.terminal import Pipe


def _shell(visit: Visit) -> Job:
    if (job := visit.client.get(visit.name)).labels.get(SERVICE_LABEL) != "shell":
        raise NotFound(f"{job.name} is no terminal. Enter a running job with `jobkit ssh {job.title}`.")
    return job


@route("GET /terminal/{name}")
def page(visit: Visit) -> web.Response:
    response = visit.page("terminal.html", job=_shell(visit))
    # xterm.js writes its own styles.
    response.headers["Content-Security-Policy"] = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")
    return response


def _attach(visit: Visit) -> Pipe:
    api = visit.client.api
    # A tab in the background may send its pings only once a minute.
    return Pipe(api, tasks.running_pod(api, _shell(visit), None), "attach", 4 * SILENCE_SECONDS)


@route("GET /terminal/{name}/socket")
async def socket(visit: Visit) -> web.StreamResponse:
    loop, ended, browser = asyncio.get_running_loop(), asyncio.Event(), web.WebSocketResponse(compress=False)

    def pass_output(pipe: Pipe) -> None:
        with suppress(JobkitError, ConnectionError):
            for data in pipe.output():
                asyncio.run_coroutine_threadsafe(browser.send_bytes(data), loop).result()
        loop.call_soon_threadsafe(ended.set)

    async def pass_input(pipe: Pipe) -> None:
        async for message in browser:
            if message.type == WSMsgType.BINARY:
                await asyncio.to_thread(pipe.send, message.data)

    async def output_ends() -> None:
        await ended.wait()

    with await visit.run(_attach, visit) as pipe:
        await browser.prepare(visit.request)
        threading.Thread(target=pass_output, args=[pipe], daemon=True).start()
        await while_signed_in(visit.portal, visit.request, pass_input(pipe), output_ends())
    await browser.close()
    return browser
