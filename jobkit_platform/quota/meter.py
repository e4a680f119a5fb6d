"""Watches what users store, and publishes who is full in a ConfigMap that the admission policy jobkit-quota reads."""

import asyncio
import logging
import time
from contextlib import suppress

from jobkit.errors import JobkitError
from jobkit.model import Json, elastic, jobs_path, reports
from jobkit_platform.common.informer import Informer
from jobkit_platform.common.kube import RETRY_SECONDS, AsyncApi
from jobkit_platform.quota.ledger import CONFIG_MAPS, JOBS, SECRETS, QuotaLedger, entry

log = logging.getLogger(__name__)
NAME = "jobkit-quota"
# The meter may read only the namespaces that have such a binding, which are the users'.
BINDINGS = f"/apis/rbac.authorization.k8s.io/v1/rolebindings?fieldSelector=metadata.name={NAME}"
# Pages are small, since each object may take a megabyte.
PAGE_SIZE = 100
IDENTITY = ("name", "namespace", "uid", "resourceVersion")
PAUSE_SECONDS, REVIEW_SECONDS = 0.02, 10


class QuotaMeter:
    def __init__(self, api: AsyncApi, room: int) -> None:
        self._api, self._ledger = api, QuotaLedger(room, time.monotonic)
        self._changed = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._watches: dict[str, list[asyncio.Task[None]]] = {}
        # Each namespace has its own connections, since one client opens only a hundred.
        self._clients: dict[str, AsyncApi] = {}
        self._informers: dict[str, Informer] = {}

    async def run(self) -> None:
        async with self._tasks:
            for path in (jobs_path(), f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}"):
                self._watch(self._api, JOBS, path)
            bindings = Informer(self._api, BINDINGS, self._binding_changed)
            self._tasks.create_task(bindings.run())
            await bindings.loaded.wait()
            # What an earlier run published stands until everything has been counted again.
            while not all(informer.loaded.is_set() for informer in self._informers.values()):
                await asyncio.sleep(PAUSE_SECONDS)
            await self._keep_publishing()

    def _binding_changed(self, old: Json | None, new: Json | None) -> None:
        namespace = (new or old or {})["metadata"]["namespace"]
        if not new:
            for task in self._watches.pop(namespace):
                task.cancel()
        elif not old:
            api = self._clients[namespace] = self._clients.get(namespace) or AsyncApi(self._api.credentials)
            paths = {kind: f"/api/v1/namespaces/{namespace}/{kind.lower()}" for kind in (CONFIG_MAPS, SECRETS)}
            self._watches[namespace] = [self._watch(api, kind, path) for kind, path in paths.items()]

    def _watch(self, api: AsyncApi, kind: str, path: str) -> asyncio.Task[None]:
        def keep_only_its_size(resource: Json) -> None:
            counted, metadata = entry(kind, resource), resource["metadata"]
            resource.clear()
            resource.update(metadata={key: metadata[key] for key in IDENTITY}, entry=counted)

        informer = Informer(api, path, self._count, keep_only_its_size, PAGE_SIZE, optional=True)
        self._informers[path] = informer
        task = self._tasks.create_task(informer.run())
        task.add_done_callback(lambda _: informer.loaded.set())
        return task

    def _count(self, old: Json | None, new: Json | None) -> None:
        self._ledger.record((new or old or {})["metadata"]["uid"], new["entry"] if new else None)
        self._changed.set()

    async def _keep_publishing(self) -> None:
        published, confirmed = None, 0.0
        while True:
            self._changed.clear()
            refusals = self._ledger.refusals()
            try:
                if refusals != published or (refusals and time.monotonic() > confirmed + REVIEW_SECONDS):
                    await self._api.create_or_replace(
                        reports.CONFIG_MAPS, {"metadata": {"name": NAME}, "data": refusals}
                    )
                    published, confirmed = refusals, time.monotonic()
            except JobkitError as error:
                log.warning("%s", error)
                published = None
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await asyncio.sleep(PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), REVIEW_SECONDS)
