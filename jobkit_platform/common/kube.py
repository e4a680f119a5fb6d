"""The platform's client of the API server. It sends raw JSON, because the library's typed models are slow to build."""

import asyncio
import json
import logging
import math
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp
import tenacity

from jobkit.errors import Forbidden, NotFound, Unavailable, from_status
from jobkit.model import Json
from jobkit.model.watch import EventParser

log = logging.getLogger(__name__)
REQUEST_SECONDS, WATCH_SECONDS, KEEP_CONNECTION_SECONDS = 30, 300, 80
RETRY_SECONDS = 1
FAILURES = (aiohttp.ClientError, TimeoutError, ValueError)


@dataclass(frozen=True)
class Credentials:
    host: str
    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    authorization: Callable[[], Awaitable[str | None]]
    """Returns the header's value. It is asked for each request, because tokens expire."""


class AsyncApi:
    """It also runs on the aiohttp of 2020 that AdaptDL pins, so it uses no newer option."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        tls = ssl.create_default_context(cafile=credentials.ca_file)
        if credentials.cert_file:
            tls.load_cert_chain(credentials.cert_file, credentials.key_file)
        connector = aiohttp.TCPConnector(ssl=tls, keepalive_timeout=KEEP_CONNECTION_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(WATCH_SECONDS + 30))
        # This process's term as leader ends at this time, by the monotonic clock.
        self.writes_until = math.inf
        self._updates: set[asyncio.Task[Json]] = set()

    async def _send(self, method: str, path: str, **options: Any) -> aiohttp.ClientResponse:
        headers = {"Content-Type": f"application/{'merge-patch+' if method == 'PATCH' else ''}json"}
        # Compressing a list takes the API server longer than sending it does.
        headers |= {"Accept-Encoding": "identity", **options.pop("headers", {})}
        if token := await self.credentials.authorization():
            headers["Authorization"] = token
        reply = await self._session.request(method, self.credentials.host + path, headers=headers, **options)
        if reply.status >= HTTPStatus.BAD_REQUEST:
            message = await reply.text(errors="replace")
            with suppress(ValueError, LookupError, TypeError):
                message = json.loads(message)["message"]
            raise from_status(reply.status, message)
        return reply

    async def request(self, method: str, path: str, body: Json | None, seconds: float, **options: Any) -> Json:
        if method != "GET" and time.monotonic() >= self.writes_until:
            raise Unavailable(f"{method} {path}: this process is not the leader")
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        try:
            async with asyncio.timeout(seconds):
                reply = await self._send(method, path, data=data, timeout=aiohttp.ClientTimeout(), **options)
                result: Json = json.loads(await reply.read())
        except FAILURES as error:
            raise Unavailable(f"{method} {path}: {error!r}") from error
        return result

    async def call(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Json:
        if method != "PUT" or self.writes_until == math.inf:
            return await self.request(method, path, body, REQUEST_SECONDS, params=query)
        # An update gives cells away. The API server is told to drop it rather than let it land in the next term.
        left = max(0.001, self.writes_until - time.monotonic())
        update = asyncio.create_task(self.request(method, path, body, left, params={"timeout": f"{left:.3f}s"}))
        self._updates.add(update)
        update.add_done_callback(self._updates.discard)
        return await asyncio.shield(update)

    async def create_or_replace(self, collection: str, resource: Json) -> None:
        try:
            await self.call("PUT", f"{collection}/{resource['metadata']['name']}", resource)
        except NotFound:
            await self.call("POST", collection, resource)

    async def wait_for_updates(self) -> None:
        if self._updates:
            await asyncio.wait(self._updates)

    async def watch(self, path: str, version: str = "", seconds: int = WATCH_SECONDS) -> AsyncIterator[Json]:
        """Yield the events after that version. Without a version, each object that exists comes first."""
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": version, "timeoutSeconds": seconds}
        try:
            async with await self._send("GET", path, params=query) as reply:
                parser = EventParser()
                async for data in reply.content.iter_any():
                    for event in parser.feed(data):
                        yield event
        except FAILURES as error:
            raise Unavailable(f"watching {path}: {error!r}") from error

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((Unavailable, Forbidden)),
        wait=tenacity.wait_fixed(RETRY_SECONDS),
        before_sleep=tenacity.before_sleep_log(log, logging.WARNING),
    )
    async def get_with_retries(self, path: str) -> Json:
        """Ride out an API server that is down, or that has not yet taken up new rights."""
        return await self.call("GET", path)
