"""The API server as raw JSON. The client library's typed models cost more than all the scheduling does."""

import asyncio
import json
import logging
import os
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from jobkit.errors import Forbidden, JobkitError, Unavailable, from_status
from jobkit.model import Json

log = logging.getLogger(__name__)
PAGE_SIZE = 500
WATCH_SECONDS = 300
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
        self._session = aiohttp.ClientSession(configuration.host, connector=aiohttp.TCPConnector(ssl=tls))

    async def _send(self, method: str, path: str, seconds: float, **options: Any) -> aiohttp.ClientResponse:
        headers = {"Content-Type": f"application/{'merge-patch+' if method == 'PATCH' else ''}json"}
        if token := await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization"):
            headers["Authorization"] = token
        timeout = aiohttp.ClientTimeout(total=seconds)
        reply = await self._session.request(method, path, headers=headers, timeout=timeout, **options)
        if not reply.ok:
            text = await reply.text()
            message = json.loads(text).get("message", text) if text.startswith("{") else text
            raise from_status(reply.status, message)
        return reply

    async def call(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Json:
        try:
            result: Json = await (await self._send(method, path, 30, json=body, params=query)).json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"{method} {path}: {error!r}") from error
        return result

    async def events(self, path: str, version: str) -> AsyncIterator[Json]:
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": version, "timeoutSeconds": WATCH_SECONDS}
        try:
            async with await self._send("GET", path, WATCH_SECONDS + 30, params=query) as reply:
                rest = b""
                async for data in reply.content.iter_any():
                    *lines, rest = (rest + data).split(b"\n")
                    for line in lines:
                        yield json.loads(line)
        except (aiohttp.ClientError, TimeoutError) as error:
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

    def __init__(self, api: Api, path: str, on_change: Callable[[Json | None, Json | None], None]) -> None:
        """`on_change` gets the old and the new resource. A replaced resource is a removal, then an addition."""
        self._api, self._path, self._on_change = api, path, on_change
        self.items: dict[str, Json] = {}
        self.loaded = asyncio.Event()
        self._seen_up_to = 0

    def remember(self, resource: Json) -> None:
        """Take a reply to our own request, unless the watch has already passed it, and perhaps its deletion."""
        if _version(resource) > self._seen_up_to:
            self._put(resource)

    def _put(self, resource: Json) -> None:
        resource["metadata"].pop("managedFields", None)
        old = self.items.get(key_of(resource))
        if old and _version(old) >= _version(resource):
            return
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
        while True:
            try:
                await self._load()
                while await self._follow():
                    pass
            except JobkitError as error:
                log.warning("%s", error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _load(self) -> None:
        present = set()
        next_page: dict[str, str] = {}
        while True:
            page = await self._api.call("GET", self._path, None, limit=PAGE_SIZE, **next_page)
            for resource in page["items"]:
                present.add(key_of(resource))
                self._put(resource)
            if not page["metadata"].get("continue"):
                break
            next_page = {"continue": page["metadata"]["continue"]}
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
    asyncio.run(main())
