"""Shows a visitor their own notebooks and TensorBoards, each under /app/NAME/.

They run whatever their owner's image holds. So they have an origin of their own, and never see or set a cookie.
"""

import asyncio
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from jobkit.client import Client
from jobkit.errors import Forbidden, JobkitError, NotFound
from jobkit.model import SERVICE_LABEL
from jobkit.model.job import Job
from jobkit_platform.portal import guards, sessions
from jobkit_platform.portal.rendering import url
from jobkit_platform.portal.sockets import while_signed_in
from jobkit_platform.portal.state import Portal
from jobkit_transfer import tasks
from jobkit_transfer.tunnel import Tunnel

KINDS = ("notebook", "tensorboard")
PREFIX = re.compile(r"/app/([a-z0-9-]+)(?=/)")
UNUSED_SECONDS, MAX_PAGE_BYTES, MAX_MESSAGE_BYTES = 600, 4 << 20, 64 << 20
# Only these pass, so nothing of the session goes in, and nothing that could steer the browser comes out.
REQUEST_HEADERS = (
    "Accept",
    "Accept-Language",
    "Content-Type",
    "Content-Length",
    "Range",
    "If-None-Match",
    "X-XSRF-Protected",
)
REPLY_HEADERS = (
    *("Content-Type", "Content-Encoding", "Content-Disposition", "Content-Range", "Content-Security-Policy"),
    *("Cache-Control", "ETag", "Accept-Ranges", "X-Content-Type-Options"),
)
OWN_HEADERS = {"Content-Security-Policy": "frame-ancestors 'self'", "Referrer-Policy": "same-origin"}
# JupyterLab takes every address from its page, in which it was told that it is at the top.
JUPYTER_ADDRESS = re.compile(rb"""("(?:baseUrl|full\w+Url)": ?"|\b(?:src|href)=")/(?!/)""")
Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@dataclass
class Way:
    """A way to one job's server, on this pod's loopback."""

    tunnel: Tunnel
    token: str | None
    used_at: float = 0


def open_way(client: Client, job: Job) -> Way:
    if job.labels.get(SERVICE_LABEL) not in KINDS:
        raise NotFound(f"{job.name} is no notebook and no TensorBoard. Reach its ports with `jobkit open`.")
    port, task = tasks.choose_port(job, None, None)

    def pod() -> str:
        return str(tasks.running_pod(client.api, client.get(job.name), task)["metadata"]["name"])

    token, tunnel = client.services.token(job), Tunnel(client.api, pod, port, 0, gated=False)
    threading.Thread(target=tunnel.serve_forever, args=[0.1], daemon=True).start()
    return Way(tunnel, token)


def close_way(way: Way) -> None:
    way.tunnel.shutdown()
    way.tunnel.server_close()


def _chosen(headers: CIMultiDictProxy[str], names: tuple[str, ...]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name in names for value in headers.getall(name, []))


class AppsProxy:
    def __init__(self, portal: Portal) -> None:
        self._portal, self._lock = portal, threading.Lock()
        self._ways: dict[tuple[Client, str], Way] = {}
        self._session = aiohttp.ClientSession(
            # No kept connection may outlast its tunnel, because another user's tunnel can get the same port.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=15),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_read=600),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        )

    def _way(self, user: str, name: str) -> Way:
        """The job is read for each request, so that the API server judges each."""
        client = self._portal.identities.client(user)
        if not (job := client.find(name)):
            raise NotFound(f"You have no job {name}.")
        if not (way := self._ways.get((client, job.uid))):
            new = open_way(client, job)
            with self._lock:
                way = self._ways.setdefault((client, job.uid), new)
            if way is not new:
                close_way(new)
        way.used_at = time.monotonic()
        return way

    def close_unused(self) -> None:
        for key, way in list(self._ways.items()):
            if 0 < way.used_at < time.monotonic() - UNUSED_SECONDS:
                close_way(self._ways.pop(key))

    async def handle(self, request: web.Request) -> web.StreamResponse:
        found = PREFIX.match(request.raw_path)
        if not found and (sender := PREFIX.match(urlsplit(request.headers.get("Referer", "")).path)):
            # A page has asked for something by an address that the app's own server gave it.
            return web.Response(status=307, headers={"Location": sender[0] + request.raw_path})
        try:
            guards.check_origin(request)
            if "Service-Worker" in request.headers:
                raise Forbidden("A service worker would outlast the session, so none is served.")
            if not found or not (session := await asyncio.to_thread(sessions.current, self._portal, request)):
                raise Forbidden("Sign in to the portal, and open the app from there.")
            way = await asyncio.to_thread(self._way, session.user, found[1])
            target = URL(way.tunnel.url + request.raw_path.removeprefix(found[0]), encoded=True)
            headers = _chosen(request.headers, REQUEST_HEADERS)
            headers.update({"Authorization": f"token {way.token}"} if way.token else {})
            if "Upgrade" in request.headers:
                return await self._relay_socket(request, target, headers)
            return await self._relay(request, target, headers, found[0])
        except (JobkitError, aiohttp.ClientError) as error:
            if request.headers.get("Sec-Fetch-Dest") == "document":
                page = url(f"/open/{found[1]}", stay=1) if found else "/apps"
                return web.Response(status=303, headers={"Location": self._portal.gateway["portalUrl"] + page})
            status = 403 if isinstance(error, Forbidden) else 404 if isinstance(error, NotFound) else 503
            message = str(error) if isinstance(error, JobkitError) else "The app does not answer."
            return web.Response(status=status, text=message, headers={"X-Content-Type-Options": "nosniff"})

    async def _relay(
        self, request: web.Request, target: URL, headers: CIMultiDict[str], prefix: str
    ) -> web.StreamResponse:
        body = request.content if request.body_exists else None
        async with self._session.request(
            request.method, target, headers=headers, data=body, allow_redirects=False
        ) as reply:
            response = web.StreamResponse(status=reply.status, headers=_chosen(reply.headers, REPLY_HEADERS))
            response.headers.extend(OWN_HEADERS)
            if location := reply.headers.get("Location"):
                response.headers["Location"] = prefix + location if location.startswith("/") else location
            is_lab = reply.content_type == "text/html" and re.match(r"/(lab|doc)\b", target.path)
            if is_lab and (reply.content_length or MAX_PAGE_BYTES) < MAX_PAGE_BYTES:
                page = JUPYTER_ADDRESS.sub(rb"\1%b/" % prefix.encode(), await reply.read())
                return web.Response(status=reply.status, headers=response.headers, body=page)
            response.content_length = reply.content_length
            await response.prepare(request)
            try:
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
            except (aiohttp.ClientError, ConnectionError):
                if request.transport:  # It is too late for a status, so the browser sees the reply break off.
                    request.transport.close()
            return response

    async def _relay_socket(self, request: web.Request, target: URL, headers: CIMultiDict[str]) -> web.StreamResponse:
        offered = list(filter(None, map(str.strip, request.headers.get("Sec-WebSocket-Protocol", "").split(","))))
        async with self._session.ws_connect(
            target, headers=headers, protocols=offered, max_msg_size=MAX_MESSAGE_BYTES
        ) as app:
            chosen = list(filter(None, [app.protocol]))
            browser = web.WebSocketResponse(
                protocols=chosen, max_msg_size=MAX_MESSAGE_BYTES, heartbeat=60, compress=False
            )
            await browser.prepare(request)
            await while_signed_in(self._portal, request, _copy(browser, app), _copy(app, browser))
            await browser.close()
            return browser


async def _copy(source: Socket, sink: Socket) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type == aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type == aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
