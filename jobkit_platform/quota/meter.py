"""Watches what users store, and publishes who is full in a ConfigMap that the admission policy jobkit-quota reads."""

import asyncio
import logging
import time
from contextlib import suppress

from jobkit.errors import Forbidden, JobkitError, NotFound
from jobkit.model import Json, elastic, jobs_path, reports
from jobkit_platform.common.kube import RETRY_SECONDS, Api, Mirror
from jobkit_platform.quota.ledger import CONFIG_MAPS, JOBS, SECRETS, Ledger, entry

log = logging.getLogger(__name__)
NAME = "jobkit-quota"
# The meter may read only the namespaces that have such a binding, which are the users'.
BINDINGS = f"/apis/rbac.authorization.k8s.io/v1/rolebindings?fieldSelector=metadata.name={NAME}"
# Small, since each object may take a megabyte.
PAGE_SIZE = 100
PAUSE_SECONDS, REVIEW_SECONDS = 0.02, 10


class Meter:
    def __init__(self, api: Api, room: int) -> None:
        self._api, self._ledger = api, Ledger(room, time.monotonic)
        self._changed = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._watches: dict[str, list[asyncio.Task[None]]] = {}
        # Each namespace has its own connections, since one client opens only a hundred.
        self._clients: dict[str, Api] = {}
        self._loading: set[str] = set()

    async def run(self) -> None:
        async with self._tasks:
            for path in (jobs_path(), f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}"):
                self._watch(self._api, JOBS, path)
            bindings = Mirror(self._api, BINDINGS, self._binding_changed)
            self._tasks.create_task(bindings.run())
            await bindings.loaded.wait()
            # What an earlier run published stands until everything has been counted again.
            while self._loading:
                await asyncio.sleep(PAUSE_SECONDS)
            await self._keep_publishing()

    def _binding_changed(self, old: Json | None, new: Json | None) -> None:
        namespace = (new or old or {})["metadata"]["namespace"]
        if not new:
            for task in self._watches.pop(namespace):
                task.cancel()
        elif not old:
            api = self._clients[namespace] = self._clients.get(namespace) or Api(self._api.configuration)
            paths = {kind: f"/api/v1/namespaces/{namespace}/{kind.lower()}" for kind in (CONFIG_MAPS, SECRETS)}
            self._watches[namespace] = [self._watch(api, kind, path) for kind, path in paths.items()]

    def _watch(self, api: Api, kind: str, path: str) -> asyncio.Task[None]:
        self._loading.add(path)
        task = self._tasks.create_task(self._follow(api, kind, path))
        task.add_done_callback(lambda _: self._loading.discard(path))
        return task

    async def _follow(self, api: Api, kind: str, path: str) -> None:
        """A Mirror would keep the objects, and drop their managedFields before they could be counted."""
        present: set[str] = set()

        def note(resource: Json, deleted: bool = False) -> None:
            uid = resource["metadata"]["uid"]
            (present.discard if deleted else present.add)(uid)
            self._ledger.record(uid, None if deleted else entry(kind, resource))
            self._changed.set()

        version = ""
        while True:
            try:
                if not version:
                    unseen, token = set(present), ""
                    while not version:
                        page = await api.call("GET", path, None, limit=PAGE_SIZE, **{"continue": token})
                        for resource in page["items"]:
                            unseen.discard(resource["metadata"]["uid"])
                            note(resource)
                        token = page["metadata"].get("continue", "")
                        version = "" if token else page["metadata"]["resourceVersion"]
                    for uid in unseen:
                        note({"metadata": {"uid": uid}}, deleted=True)
                    self._loading.discard(path)
                async for event in api.events(path, version):
                    if not (version := event["object"]["metadata"].get("resourceVersion", "")):
                        break  # The watch has expired.
                    if event["type"] != "BOOKMARK":
                        note(event["object"], deleted=event["type"] == "DELETED")
            except NotFound:  # AdaptDL is not installed.
                self._loading.discard(path)
                await asyncio.sleep(REVIEW_SECONDS)
                version = ""
            except JobkitError as error:
                log.warning("%s", error)
                version = ""
                if isinstance(error, Forbidden):
                    self._loading.discard(path)
            await asyncio.sleep(RETRY_SECONDS)

    async def _keep_publishing(self) -> None:
        published, confirmed = None, 0.0
        while True:
            self._changed.clear()
            refusals = self._ledger.refusals()
            try:
                if refusals != published or (refusals and time.monotonic() > confirmed + REVIEW_SECONDS):
                    await self._publish(refusals)
                    published, confirmed = refusals, time.monotonic()
            except JobkitError as error:
                log.warning("%s", error)
                published = None
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await asyncio.sleep(PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), REVIEW_SECONDS)

    async def _publish(self, refusals: dict[str, str]) -> None:
        document = {"metadata": {"name": NAME}, "data": refusals}
        try:
            await self._api.call("PUT", f"{reports.CONFIG_MAPS}/{NAME}", document)
        except NotFound:
            await self._api.call("POST", reports.CONFIG_MAPS, document)
