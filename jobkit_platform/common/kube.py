"""The API server as raw JSON. The client library's typed models cost more than all the scheduling does."""

import asyncio
import gc
import json
import logging
import math
import os
import signal
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from jobkit.errors import Forbidden, JobkitError, Unavailable, from_status
from jobkit.model import Json

log = logging.getLogger(__name__)
PAGE_SIZE = 500
REQUEST_SECONDS, WATCH_SECONDS, KEEP_CONNECTION_SECONDS = 30, 300, 80
RETRY_SECONDS = 1


def key_of(resource: Json) -> str:
    return f"{resource['metadata'].get('namespace', '')}/{resource['metadata']['name']}"


def _version(resource: Json) -> int:
    return int(resource["metadata"]["resourceVersion"])


class Api:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        connector = aiohttp.TCPConnector(ssl=tls, keepalive_timeout=KEEP_CONNECTION_SECONDS)
        self._session = aiohttp.ClientSession(configuration.host, connector=connector)
        # By the monotonic clock: the end of this process's term as leader.
        self.writes_until = math.inf
        self._updates: set[asyncio.Task[Json]] = set()

    async def _send(self, method: str, path: str, seconds: float, **options: Any) -> aiohttp.ClientResponse:
        headers = {"Content-Type": f"application/{'merge-patch+' if method == 'PATCH' else ''}json"}
        # Compressing a list takes the API server longer than sending it does.
        headers |= {"Accept-Encoding": "identity", **options.pop("headers", {})}
        if token := await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization"):
            headers["Authorization"] = token
        timeout = aiohttp.ClientTimeout(total=seconds, ceil_threshold=math.inf)
        reply = await self._session.request(method, path, headers=headers, timeout=timeout, **options)
        if not reply.ok:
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
            reply = await self._send(method, path, seconds, data=data, **options)
            result: Json = json.loads(await reply.read())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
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

    async def settled(self) -> None:
        """Returns once every update has been answered."""
        if self._updates:
            await asyncio.wait(self._updates)

    async def events(self, path: str, version: str) -> AsyncIterator[Json]:
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": version, "timeoutSeconds": WATCH_SECONDS}
        try:
            async with await self._send("GET", path, WATCH_SECONDS + 30, params=query) as reply:
                rest = b""
                async for data in reply.content.iter_any():
                    *lines, rest = (rest + data).split(b"\n")
                    for line in lines:
                        yield json.loads(line)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable(f"watching {path}: {error!r}") from error


async def persistently(request: Callable[[], Awaitable[Json]]) -> Json:
    """Rides out an API server that is down, or that has not yet taken up new rights."""
    while True:
        try:
            return await request()
        except (Unavailable, Forbidden) as error:
            log.warning("%s", error)
            await asyncio.sleep(RETRY_SECONDS)


class Mirror:
    """A copy of one kind of resource, kept current by a watch and by our own writes."""

    def __init__(
        self,
        api: Api,
        path: str,
        on_change: Callable[[Json | None, Json | None], None],
        trim: Callable[[Json], None] = lambda _: None,
    ) -> None:
        """`on_change` gets the old and the new resource. A replaced resource is a removal, then an addition.

        `trim` takes out of a resource what is never read.
        """
        self._api, self._path, self._on_change, self._trim = api, path, on_change, trim
        self.items: dict[str, Json] = {}
        self.loaded = asyncio.Event()
        self._seen_up_to = 0

    def remember(self, resource: Json) -> None:
        """Take a reply to our own request, unless the watch has already passed it, and perhaps its deletion."""
        if _version(resource) > self._seen_up_to:
            self._put(resource)

    def _put(self, resource: Json) -> None:
        old = self.items.get(key_of(resource))
        if old and _version(old) >= _version(resource):
            return
        resource["metadata"].pop("managedFields", None)
        self._trim(resource)
        if old and old["metadata"]["uid"] != resource["metadata"]["uid"]:
            self._drop(resource)
            old = None
        self.items[key_of(resource)] = resource
        self._on_change(old, resource)

    def _drop(self, resource: Json) -> None:
        old = self.items.get(key_of(resource))
        if old and _version(old) <= _version(resource):
            del self.items[key_of(resource)]
            self._on_change(old, None)

    async def run(self) -> None:
        listed = False
        while True:
            began = time.monotonic()
            try:
                if not listed:
                    await self._load()
                listed = await self._follow()
            except JobkitError as error:
                log.warning("%s", error)
                listed = False
            # However a watch ends, the next does not follow in a tight loop.
            await asyncio.sleep(began + RETRY_SECONDS - time.monotonic())

    async def _load(self) -> None:
        present = set()
        page = await self._api.call("GET", self._path, None, limit=PAGE_SIZE)
        while True:
            # The API server works on the next page while this one is taken in.
            token = page["metadata"].get("continue")
            query: dict[str, str | int] = {"limit": PAGE_SIZE, "continue": token}
            coming = asyncio.create_task(self._api.call("GET", self._path, None, **query)) if token else None
            await asyncio.sleep(0.001)
            for resource in page["items"]:
                present.add(key_of(resource))
                self._put(resource)
            if not coming:
                break
            page = await coming
        self._seen_up_to = _version(page)
        for key in self.items.keys() - present:
            if _version(self.items[key]) <= self._seen_up_to:
                self._drop(self.items[key])
        self.loaded.set()

    async def _follow(self) -> bool:
        """False when the watch has expired and the list must be read again."""
        async for event in self._api.events(self._path, str(self._seen_up_to)):
            if event["type"] == "ERROR":
                return False
            self._seen_up_to = _version(event["object"])
            if event["type"] == "DELETED":
                self._drop(event["object"])
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])
        return True


def serve(program: Callable[[Api], Awaitable[None]]) -> None:
    """Run a controller until SIGTERM, with the pod's credentials or those in KUBECONFIG."""

    async def main() -> None:
        configuration = Configuration()
        if "KUBECONFIG" in os.environ:
            await config.load_kube_config(os.environ["KUBECONFIG"], client_configuration=configuration)
        else:
            config.load_incluster_config(client_configuration=configuration)
        await program(Api(configuration))

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # There is nothing to save: a controller may be stopped at any line.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # The mirrors hold millions of objects and next to no cycles.
    gc.set_threshold(50_000, 20, 20)
    asyncio.run(main())
