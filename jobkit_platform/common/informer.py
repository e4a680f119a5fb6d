"""Lists and then watches one kind of resource. The client library's informer needs threads and its slow models."""

import asyncio
import logging
import time
from collections.abc import Callable

from jobkit.errors import Forbidden, JobkitError, NotFound
from jobkit.model import Json
from jobkit_platform.common.kube import RETRY_SECONDS, AsyncApi

log = logging.getLogger(__name__)
ABSENT_SECONDS = 10


def key_of(resource: Json) -> str:
    return f"{resource['metadata'].get('namespace', '')}/{resource['metadata']['name']}"


def _version(resource: Json) -> int:
    return int(resource["metadata"]["resourceVersion"])


class Informer:
    """It keeps a copy of the resources current, by a watch and by our own writes."""

    def __init__(
        self,
        api: AsyncApi,
        path: str,
        on_change: Callable[[Json | None, Json | None], None],
        trim: Callable[[Json], None] = lambda _: None,
        page_size: int = 500,
        optional: bool = False,
    ) -> None:
        """`on_change` gets the old and the new resource. A replaced resource is a removal, then an addition.

        `trim` takes out of a resource what is never read. An `optional` kind counts as loaded while it is not
        installed or may not be read.
        """
        self._api, self._path, self._on_change, self._trim = api, path, on_change, trim
        self._page_size, self._optional = page_size, optional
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
        self._trim(resource)
        resource["metadata"].pop("managedFields", None)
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
                listed = False
                if self._optional and isinstance(error, NotFound | Forbidden):
                    self.loaded.set()
                if self._optional and isinstance(error, NotFound):
                    await asyncio.sleep(ABSENT_SECONDS)
                else:
                    log.warning("%s", error)
            # However a watch ends, the next does not follow in a tight loop.
            await asyncio.sleep(began + RETRY_SECONDS - time.monotonic())

    async def _load(self) -> None:
        present = set()
        page = await self._api.call("GET", self._path, None, limit=self._page_size)
        while True:
            # The API server works on the next page while this one is taken in.
            token = page["metadata"].get("continue")
            query: dict[str, str | int] = {"limit": self._page_size, "continue": token}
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
        """Return False when the watch has expired and the list must be read again."""
        async for event in self._api.watch(self._path, str(self._seen_up_to)):
            if event["type"] == "ERROR":
                return False
            self._seen_up_to = _version(event["object"])
            if event["type"] == "DELETED":
                self._drop(event["object"])
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])
        return True
